"""Building the library that gives an installed llvm-mca the models of a source tree."""

import os
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyexegesis.arch import linux_triple, load_arch
from pyexegesis.core.files import StrPath, output_path
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName
from pyexegesis.mca.names import definitions
from pyexegesis.tablegen.tblgen import find_tblgen
from pyexegesis.tables.exporter.build import Llvm, compile_command, find_llvm, run_tool

LIBRARY, PROGRAM = "model.so", "llvm-mca"
_GENERATORS = {
    "subtarget.inc": "-gen-subtarget",
    "instructions.inc": "-gen-instr-info",
    "registers.inc": "-gen-register-info",
}
# LD_PRELOAD is split at spaces and colons, so the library is named by a descriptor.
_SCRIPT = """\
#!/bin/sh
# llvm-mca {version} with the scheduling models in {library}, made by `pyexegesis model mca`.
exec 9<"$(dirname "$(readlink -f "$0")")/{library}"
LD_PRELOAD="/proc/self/fd/9${{LD_PRELOAD:+:$LD_PRELOAD}}" exec {installed} "$@"
"""


def llvm_directory(source: StrPath) -> Path:
    """The `llvm` directory of a tree that is named by it or by its parent."""
    for directory in (Path(source, "llvm"), Path(source)):
        if (directory / "include/llvm/Target/Target.td").is_file():
            return directory.resolve()
    raise InputError(f"{source} is no source tree of LLVM: it lacks llvm/include/llvm/Target/Target.td")


def installed_llvm(llvm_config: StrPath | None) -> Llvm:
    """By default the one whose llvm-tblgen `model import` would take."""
    return find_llvm(llvm_config or Path(find_tblgen()).resolve().with_name("llvm-config"))


def program_of(llvm: Llvm, name: str) -> Path:
    program = Path(llvm.flags("--bindir")[0], name)
    if not shutil.which(program):
        raise InputError(f"LLVM {llvm.version} has no {program}; install it, or give another --llvm-config")
    return program


def build_mca(
    source: StrPath, arch: ArchName, directory: StrPath, llvm_config: StrPath | None = None
) -> Path:
    """A program in `directory` that is the installed llvm-mca with the models of `source`."""
    tree, llvm = llvm_directory(source), installed_llvm(llvm_config)
    installed = program_of(llvm, PROGRAM)
    program = Path(directory, PROGRAM).absolute()
    if program.exists() and not _is_ours(program):
        raise InputError(f"{program} is another program; name a new directory")
    make_directory(program.parent)
    with tempfile.TemporaryDirectory(prefix="pyexegesis-") as name:
        scratch = Path(name)
        _compile(tree, arch, scratch, llvm)
        script = _SCRIPT.format(version=llvm.version, library=LIBRARY, installed=shlex.quote(str(installed)))
        (scratch / PROGRAM).write_text(script)
        _check(scratch / PROGRAM, arch, llvm)
        for file in (LIBRARY, PROGRAM):
            with output_path(program.with_name(file)) as written:
                shutil.copyfile(scratch / file, written)
    program.chmod(0o755)
    return program


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the directory {directory}: {error.strerror}") from error


def _is_ours(program: Path) -> bool:
    return program.is_file() and program.stat().st_size < 4096 and b"pyexegesis" in program.read_bytes()


def _compile(tree: Path, arch: ArchName, scratch: Path, llvm: Llvm) -> None:
    target = load_arch(arch).llvm_target
    top = tree / "lib/Target" / target / f"{target}.td"
    if not top.is_file():
        raise InputError(f"{tree} lacks lib/Target/{target}/{target}.td; is --arch right?")
    compiler = compile_command(llvm)
    tblgen = [str(program_of(llvm, "llvm-tblgen")), f"-I={top.parent}", f"-I={tree / 'include'}", str(top)]

    def generate(file: str) -> None:
        meaning = f"the source does not build with LLVM {llvm.version}"
        run_tool([*tblgen, _GENERATORS[file], "-o", str(scratch / file)], meaning, scratch)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(generate, _GENERATORS))
    instructions = (scratch / "instructions.inc").read_text(errors="replace")
    (scratch / "names.inc").write_text(definitions(load_arch(arch).cpp_names(), target, instructions))
    # Hidden, so that the installed library goes on using its own tables of the same names.
    options = ["-O0", "-fPIC", "-shared", "-fvisibility=hidden", f"-DTARGET={target}", f"-I{scratch}"]
    files = [str(Path(__file__).with_name("preload.cpp")), "-o", str(scratch / LIBRARY)]
    run_tool(
        [*compiler, *options, *files, *llvm.flags("--link-shared", "--ldflags", "--libs"), "-ldl"],
        f"the generated tables do not compile with LLVM {llvm.version}; a predicate may call C++ of its own",
    )


def _check(program: Path, arch: ArchName, llvm: Llvm) -> None:
    """A library that is not loaded would leave the installed models in place, without a word."""
    command = ["env", f"PYEXEGESIS_MCA_CHECK={linux_triple(arch)}", "sh", str(program), "--version"]
    first, *differences = run_tool(command, "llvm-mca does not start with the models").splitlines() or [""]
    if first != "preloaded":
        raise InputError(
            f"the llvm-mca of LLVM {llvm.version} does not use the shared libLLVM, so it takes no other "
            "models; give the --llvm-config of a distribution's LLVM"
        )
    if differences:
        raise InputError(
            f"the source is not that of LLVM {llvm.version}: {differences[0]}; "
            "give the --llvm-config of its release, or build its llvm-mca"
        )
