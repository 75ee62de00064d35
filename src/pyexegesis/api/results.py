"""Saved results, ours or llvm-exegesis's."""

import warnings
from collections.abc import Iterable

from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import listed
from pyexegesis.errors import Warn
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.formats.reading import read_file
from pyexegesis.formats.records import Wanted


@collector_paused()
def read_results(
    paths: StrPath | Iterable[StrPath], warn: Warn = warnings.warn, keep_code: bool = False
) -> list[Measurement]:
    """The records of JSON, JSON lines, CSV or llvm-exegesis YAML files, with their saved verdicts.

    A damaged record, or one with an unknown opcode, is left out with a warning. With `keep_code`,
    a YAML record has its bytes in `details["code"]`, in place of `asm`.
    """
    wanted = Wanted(code=keep_code, asm=not keep_code)
    return [measurement_of(result) for path in listed(paths) for result in read_file(path, warn, wanted)]
