"""`validate` on a cluster."""

import os
import warnings
from collections.abc import Iterable
from functools import cache

from pyexegesis.core.files import StrPath, read_bytes
from pyexegesis.core.processes import unwinding_on_signals
from pyexegesis.core.scope import Scope
from pyexegesis.core.target_ids import TargetId, conflicts, parse
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.errors import InputError, Warn
from pyexegesis.fleet import require_extra
from pyexegesis.fleet.clusters import Cluster
from pyexegesis.fleet.membership import remembered_types
from pyexegesis.fleet.scheduling import Fleet
from pyexegesis.fleet.supervisor import RunConfig, boot_id
from pyexegesis.fleet.worker import move_process, spare_cores
from pyexegesis.measure.session import Settings
from pyexegesis.model.processor import resolve
from pyexegesis.tables.pack import MAX_FILE_BYTES
from pyexegesis.validate.accepted import read_accepted
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.runs import list_runs
from pyexegesis.validate.plan import validated_modes
from pyexegesis.validate.results import Results
from pyexegesis.validate.rounds import Progress
from pyexegesis.validate.run import Policy, run_validation


def validate_fleet(
    cluster: Cluster,
    scope: Scope = Scope(),  # noqa: B008
    policy: Policy = Policy(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
    *,
    cpus: Iterable[str] = (),
    arch: str | None = None,
    model: StrPath | None = None,
    wait: float | None = None,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> Results:
    """As `api.validate.validate`, for each of `cpus`, or else for each type of CPU that the workers have."""
    require_extra()
    # Workers may be an hour in coming, so what can be checked without them is checked now.
    if wait is not None and not wait >= 0:
        raise InputError(f"--wait is {wait}; give seconds, from 0")
    validated_modes(scope)
    read_accepted(policy.accepted)
    targets = _targets(cpus, arch, model)
    config = _config(settings, arch, model)
    warn = cache(warn)  # each of a host's workers has the same to say
    with Database(policy.db, create=True) as database:
        remembered = remembered_types(list_runs(database))
    with unwinding_on_signals(), cluster.connect(warn) as connection:
        seconds = connection.wait if wait is None else wait
        fleet = Fleet(connection, targets, config, model, seconds, warn, remembered)
        if scope.reads_stdin:
            fleet.takes_new_types = False
            if len(fleet.processors) > 1:
                raise InputError("standard input can be read for only one type of CPU; give a file")
        # Until the run ends, this process keeps off the cores of this host that measure.
        allowed, boot = os.sched_getaffinity(0), boot_id()
        cores = {core for each in fleet.cluster.workers.values() if each.boot == boot for core in each.cores}
        move_process(spare_cores(cores) or cores & allowed or allowed)
        try:
            return run_validation(fleet, scope, policy, settings, model, warn, progress)
        finally:
            move_process(allowed)


def _targets(cpus: Iterable[str], arch: str | None, model: StrPath | None) -> list[TargetId]:
    words = [cpus] if isinstance(cpus, str) else cpus
    texts = filter(None, (text.strip() for word in words for text in word.split(",")))
    targets = [parse(each) for each in sorted({resolve(text, arch, model).id for text in texts})]
    for one, other in conflicts(targets):
        raise InputError(f"one machine could be both {one} and {other}; give a feature in both or in neither")
    return targets


def _config(settings: Settings, arch: str | None, model: StrPath | None) -> RunConfig:
    """Counter tables go parsed, since they may be a directory or include other files."""
    if settings.tables is not None or model is not None:
        settings = settings._replace(catalogue=Catalogue(settings.tables, model))
    return RunConfig(settings, arch, None if model is None else read_bytes(model, MAX_FILE_BYTES))
