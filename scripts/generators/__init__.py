"""What makes the bundled tables. Users never run it, so it is not part of the package.

Each instruction set has a folder here, with two modules: `facts` has `add_probed_facts` and
`FORMER_NAMES`, and `codec` has `Target`.
"""

from pathlib import Path

from pyexegesis.arch import linux_triple, load_arch
from pyexegesis.core.files import StrPath
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.tables.exporter import Exporter

BUNDLED_LLVM_CONFIG = "llvm-config-22"
_HERE = Path(__file__).parent


def codec_exporter(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> Exporter:
    """One that encodes, disassembles and prints."""
    return Exporter(linux_triple(arch), [_HERE / "codec.cpp"], llvm_config)


def isa_exporter(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> Exporter:
    """One that also describes opcodes, and says which features they need."""
    archives = [f"libLLVMExegesis{load_arch(each).llvm_target}.a" for each in ARCHES]
    sources: list[StrPath] = ["isa.cpp", _HERE / "codec.cpp", _HERE / "availability.cpp"]
    return Exporter(linux_triple(arch), sources, llvm_config, archives)
