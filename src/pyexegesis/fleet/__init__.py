"""One validation over many hosts, on Dask distributed. Nothing outside this package imports Dask."""

from importlib.util import find_spec

from pyexegesis.errors import InputError


def require_extra() -> None:
    if not all(map(find_spec, ("distributed", "dask_jobqueue", "cryptography"))):
        raise InputError(
            "`fleet` needs Dask, which is optional: run `pip install '.[fleet]'` in pyexegesis's checkout"
        )
