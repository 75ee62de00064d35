"""Run LLVM's assembler in a child with limits: it ends its process on an error, and macros can run away."""

import os
import re
import resource
import signal
from collections.abc import Callable, Iterable

from pyexegesis import host
from pyexegesis.arch import linux_triple, load_arch
from pyexegesis.core.files import MIB
from pyexegesis.core.processes import Child
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

# The limits grow faster with the text than the assembler's needs, so only expansion can exhaust them.
_LEAST_SECONDS, _SECONDS_PER_MIB = 3, 2
_LEAST_BYTES, _BYTES_PER_CHARACTER = 256 * MIB, 64
_WALL_TIME_FACTOR = 10  # ends a wait that uses no CPU, as for .include of a pipe, and spares a busy machine
_OUT_OF_MEMORY = re.compile(
    r"out of memory|bad_alloc|MemoryError|Allocation failed|allocate memory|too large"
)
END_OF_EACH = "2f"  # a label just after the instruction, in `assemble_each`
_SLOT_BYTES = 32  # for one instruction and its length
_MOST_ATTEMPTS = 20  # each takes a process; after them, only the texts before the next error are made


class PastLimit(Exception):
    """The text expands to more than the assembler may make. The message is the limit."""


def run_assembler(text: str, arch: ArchName) -> bytes | str:
    """An ELF object, or the assembler's error messages."""
    cpu_seconds = _LEAST_SECONDS + _SECONDS_PER_MIB * len(text) // MIB
    memory_bytes = _LEAST_BYTES + _BYTES_PER_CHARACTER * len(text)
    assemble = _llvmlite(text, arch) if arch == host.ARCH else _llvm_mc(text, arch)
    with open(os.memfd_create("object"), "rb") as output, open(os.memfd_create("errors"), "rb") as errors:
        status = _run_limited(lambda: assemble(output.fileno()), errors.fileno(), cpu_seconds, memory_bytes)
        output.seek(0)
        errors.seek(0)
        if status == 0:
            return output.read()
        diagnostics = errors.read(MIB).decode(errors="replace")
    if status in (-signal.SIGXCPU, -signal.SIGKILL, -signal.SIGALRM):
        raise PastLimit(f"{cpu_seconds} s")
    if status == -signal.SIGXFSZ or _OUT_OF_MEMORY.search(diagnostics.partition("error: ")[0]):
        raise PastLimit(f"{memory_bytes // MIB} MiB")
    return diagnostics


def assemble_each(texts: Iterable[str], arch: ArchName, prelude: str = "") -> dict[str, bytes]:
    """The bytes of single instructions, but for those that the assembler refuses."""
    from llvmlite.binding import ObjectFileRef

    left = list(dict.fromkeys(texts))
    for attempts_left in reversed(range(_MOST_ATTEMPTS)):
        slots = [f".long 2f-1f;1:{text}\n2:.balign {_SLOT_BYTES},0\n" for text in left]
        try:
            result = run_assembler(prelude + "".join(slots), arch) if left else ""
        except PastLimit:
            break
        if isinstance(result, bytes):
            code = b"".join(
                each.data() for each in ObjectFileRef.from_data(result).sections() if each.is_text()
            )
            starts = range(0, len(code), _SLOT_BYTES)
            return {text: code[at + 4 : at + 4 + code[at]] for text, at in zip(left, starts, strict=False)}
        # For the host, the assembler stops at its first error.
        lines = re.findall(r"(?m)^(?:error: )?<[\w ]+>:(\d+):(?!\d+: (?:warning|note))", result)
        refused = {(int(line) - 1 - prelude.count("\n")) // 2 for line in lines}
        end = len(left) if refused and attempts_left > 1 else min(refused, default=0)
        left = [text for number, text in enumerate(left[:end]) if number not in refused]
    return {}


def _run_limited(work: Callable[[], None], errors: int, cpu_seconds: int, memory_bytes: int) -> int:
    """The exit code of a child that does `work`, or minus the signal that ended it."""

    def limited() -> None:
        try:
            os.dup2(errors, 1)  # .print writes to standard output
            os.dup2(errors, 2)
            _limit_this_process(cpu_seconds, memory_bytes)
            work()
        except BaseException as error:
            os.write(errors, repr(error).encode())
            raise

    child = Child()
    try:
        child.start(limited)
        return child.wait()
    finally:
        child.stop()


def _limit_this_process(cpu_seconds: int, memory_bytes: int) -> None:
    with open("/proc/self/statm") as statm:
        data_bytes = int(statm.read().split()[5]) * resource.getpagesize()
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_DATA, data_bytes + memory_bytes),
        (resource.RLIMIT_FSIZE, memory_bytes),
    ):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    for number in (signal.SIGALRM, signal.SIGXFSZ, signal.SIGABRT, signal.SIGSEGV):
        signal.signal(number, signal.SIG_DFL)
    signal.alarm(_WALL_TIME_FACTOR * cpu_seconds)


def _llvmlite(text: str, arch: ArchName) -> Callable[[int], None]:
    import llvmlite.binding as llvm

    def assemble(output: int) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        escaped = text.replace("\\", "\\5C").replace('"', "\\22").replace("\0", "\\00")
        target = llvm.Target.from_triple(linux_triple(arch))
        machine = target.create_target_machine(
            features=load_arch(arch).syntax().assembler_features, opt=0, codemodel="small"
        )
        with open(output, "wb") as file:
            file.write(machine.emit_object(llvm.parse_assembly(f'module asm "{escaped}"')))

    return assemble


def _llvm_mc(text: str, arch: ArchName) -> Callable[[int], None]:
    program = _find_llvm_mc(arch)

    def assemble(output: int) -> None:
        with open(os.memfd_create("source"), "wb") as source:
            source.write(text.encode())
            source.seek(0)
            os.dup2(source.fileno(), 0)
        os.set_inheritable(output, True)
        options = [
            f"--triple={linux_triple(arch)}",
            f"--mattr={load_arch(arch).syntax().assembler_features}",
            "--filetype=obj",
        ]
        os.execv(program, [program, *options, "-o", f"/proc/self/fd/{output}"])

    return assemble


def _find_llvm_mc(arch: ArchName) -> str:
    """The newest llvm-mc on PATH. One whose path shows no version is the user's own build, and wins."""
    found: list[tuple[float, str]] = []
    for directory in os.get_exec_path():
        for name in (
            os.listdir(directory) if os.access(directory, os.R_OK) and os.path.isdir(directory) else ()
        ):
            path = os.path.join(directory, name)
            if re.fullmatch(r"llvm-mc(-?\d+)?", name) and os.access(path, os.X_OK):
                version = re.search(r"llvm(?:-mc)?-?(\d+)", f"{name} {os.path.realpath(path)}")
                found.append((int(version[1]) if version else float("inf"), path))
    if not found:
        raise InputError(
            f"assembling {arch} text on this {host.ARCH} host needs llvm-mc; install LLVM and put it on PATH"
        )
    return max(found, key=lambda candidate: candidate[0])[1]
