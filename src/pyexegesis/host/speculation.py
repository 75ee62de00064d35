"""Linux's controls on speculation, which a process inherits and which change what instructions cost."""

from typing import NamedTuple

from pyexegesis.host.code import libc

_PR_GET_SPECULATION_CTRL, _PR_SET_SPECULATION_CTRL = 52, 53
_PER_PROCESS, _ENABLE, _DISABLE, _FORCE_DISABLE, _DISABLE_UNTIL_EXEC = 1, 2, 4, 8, 16


class Control(NamedTuple):
    number: int
    name: str
    slowed: frozenset[str]  # code is slowed if its opcodes have all these traits between them
    boot_option: str
    counts_host_wide: bool  # whether code is slowed when the kernel disables it for every process

    @property
    def remedy(self) -> str:
        return (
            "start outside the seccomp filter or parent that disabled it (for Docker, --security-opt "
            f"seccomp=unconfined), or boot with {self.boot_option}=prctl"
        )


CONTROLS = (
    # Each load waits for the addresses of all earlier stores.
    Control(0, "speculative store bypass", frozenset({"load", "store"}), "spec_store_bypass_disable", True),
    # Linux leaves STIBP on for all by itself only on cores where prediction still works with it.
    Control(1, "indirect branch speculation", frozenset({"indirect"}), "spectre_v2_user", False),
)


def allow() -> None:
    """Lift what this thread has inherited, where the kernel lets it. No other process is affected."""
    for control in disabled():
        libc.prctl(_PR_SET_SPECULATION_CTRL, control.number, _ENABLE, 0, 0)


def disabled(for_good: bool = False) -> list[Control]:
    """What is disabled for this thread. With `for_good`, only what `allow` cannot lift."""
    found = []
    for control in CONTROLS:
        # A kernel or an emulator that has no such control gives an error.
        state = max(libc.prctl(_PR_GET_SPECULATION_CTRL, control.number, 0, 0, 0), 0)
        if state & _PER_PROCESS:
            is_off = state & (_FORCE_DISABLE if for_good else _FORCE_DISABLE | _DISABLE | _DISABLE_UNTIL_EXEC)
        else:
            is_off = control.counts_host_wide and state & _DISABLE
        if is_off:
            found.append(control)
    return found
