"""The bundled files of an instruction set."""

import hashlib
import importlib
import json
import subprocess
import zlib
from pathlib import Path

from generators import BUNDLED_LLVM_CONFIG, codec_exporter, isa_exporter
from generators.codec.learn import check, learn_entries, learning_target
from generators.isa.store import to_entries
from pyexegesis import tables
from pyexegesis.arch import load_arch
from pyexegesis.codec import Codec, store
from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName
from pyexegesis.model.llvm.importer import UNCONFIRMED, describe, import_llvm
from pyexegesis.model.storage import pack_models
from pyexegesis.tablegen.importer import import_tablegen
from pyexegesis.tables.exporter.build import find_llvm
from pyexegesis.tables.pack import Pack, pack, split_file

# The digest at which `generate_tables.py` last found or made every table current.
DIGEST_FILE = Path(__file__).with_name("digest.txt")
_SUFFIXES = (".py", ".cpp", ".h", ".pack")


def isa_file(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> bytes:
    facts = importlib.import_module(f"generators.{arch}.facts")
    with isa_exporter(arch, llvm_config) as exporter:
        isa = describe(exporter)
        facts.add_probed_facts(isa, exporter)
    isa.mark_tuning_features()
    entries = to_entries(isa, arch) | {"former_names": facts.FORMER_NAMES}
    return pack(tables.KIND, tables.VERSION, entries)


def codec_file(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> bytes:
    """Raises LearningError unless fresh random probes all match."""
    with codec_exporter(arch, llvm_config) as exporter:
        target = learning_target(arch, exporter)
        data = pack(store.KIND, store.VERSION, learn_entries(target, exporter))
        check(Codec(arch, Pack(data, store.KIND, store.VERSION)), target, exporter)
    return data


def sched_file(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> bytes:
    data = import_llvm(arch, llvm_config)
    for model in data.models:
        for name, rule in model.rules.items():
            if rule.tree is UNCONFIRMED:
                raise InputError(f"{name} on {model.machine.name}: {UNCONFIRMED.reason}")
    return pack_models(data, bundled=True)


def source_file(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> bytes:
    """The same models from LLVM's source, for the names and the lines of their definitions."""
    tree = subprocess.check_output([Path(__file__).parents[1] / "fetch_llvm_source.sh"], text=True).strip()
    target = load_arch(arch).llvm_target
    tblgen = Path(find_llvm(llvm_config).flags("--bindir")[0], "llvm-tblgen")
    data = import_tablegen(Path(tree, "llvm/lib/Target", target, f"{target}.td"), tblgen=tblgen)
    return pack_models(data, bundled=True)


def unpacked(data: bytes) -> dict[str, object]:
    """A sound file's content without its compression, for comparing two files."""
    compressed_index, body = split_file(data)
    index = json.loads(zlib.decompress(compressed_index))
    entries = {name: zlib.decompress(body[start:end]) for name, (start, end) in index["entries"].items()}
    return {**index, "entries": entries}


def digest() -> str:
    """Of the tables, and of the code that is there only to make them."""
    package = Path(tables.__file__).parents[1]
    parts = [package / name for name in ("tables/exporter", "model/llvm", "tables/data")]
    folders = Path(__file__).parent, *parts
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in _SUFFIXES]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


# In this order, since the later generators read the instruction set's file.
GENERATORS = {"isa": isa_file, "codec": codec_file, "sched": sched_file, "source": source_file}
