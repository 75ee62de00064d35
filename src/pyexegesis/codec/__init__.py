"""Instructions to bytes and text, and bytes back to instructions, exactly as LLVM does it."""

from pyexegesis.codec.codec import Codec, EncodingError, load_codec
from pyexegesis.codec.decoder import Decoded

__all__ = ["Codec", "Decoded", "EncodingError", "load_codec"]
