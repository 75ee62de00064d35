"""Event names to encodings through libpfm4. The bundled tables are resolved in advance and never need it."""

import ctypes
import functools
import os
import struct

from pyexegesis.counters.events import Encoding

_USER_LEVEL = 0x8  # PFM_PLM3
_OS_PERF_EVENT = 1
_ATTR_BYTES = 256  # more than any perf_event_attr that libpfm fills


class _Request(ctypes.Structure):
    """pfm_perf_encode_arg_t"""

    _fields_ = (
        ("attr", ctypes.c_void_p),
        ("fstr", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("results", ctypes.c_int * 4),
    )


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libpfm.so.4")
    except OSError:
        return None
    # This lets `pmu::event` name a PMU that the host lacks. libpfm reads it once, as it starts.
    preset = "LIBPFM_ENCODE_INACTIVE" in os.environ
    os.environ.setdefault("LIBPFM_ENCODE_INACTIVE", "1")
    failed = library.pfm_initialize()
    if not preset:
        del os.environ["LIBPFM_ENCODE_INACTIVE"]
    return None if failed else library


def encode(event: str) -> Encoding | None:
    """`pmu::event` for any PMU, or a bare event for the host's. None without libpfm, too."""
    library = _library()
    attr = ctypes.create_string_buffer(_ATTR_BYTES)
    request = _Request(ctypes.addressof(attr), None, ctypes.sizeof(_Request))
    if library is None or not (event.isascii() and event.isprintable()):
        return None
    if library.pfm_get_os_event_encoding(event.encode(), _USER_LEVEL, _OS_PERF_EVENT, ctypes.byref(request)):
        return None
    kind, config, config1 = struct.unpack_from("I4xQ40xQ", attr)
    return Encoding(kind, config, config1, f"libpfm4 {event}")
