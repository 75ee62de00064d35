"""The x86-64 side of the Target seam."""

from collections.abc import Sequence
from functools import cache

from pyexegesis.arch.base import Encode, Unsupported, Usage
from pyexegesis.arch.x86_64.assembly import op
from pyexegesis.arch.x86_64.exceptions import special
from pyexegesis.arch.x86_64.harness import Harness
from pyexegesis.arch.x86_64.helpers import Dialect, Helpers
from pyexegesis.arch.x86_64.uop_probes import uop_probes
from pyexegesis.arch.x86_64.usage import usages
from pyexegesis.arch.x86_64.wrappers import BranchWrappers
from pyexegesis.isa import Opcode

# For the cores that run two threads: below the dispatch width where the decoders are narrower, since
# one-byte NOPs are too dense for some uop caches.
_NOP_WIDTHS = {
    2: "bonnell knl knm",
    4: "nehalem westmere bdver1 bdver2 bdver3 bdver4 sandybridge ivybridge haswell broadwell skylake "
    "skylake-avx512 cascadelake cooperlake cannonlake icelake-client icelake-server tigerlake rocketlake "
    "znver1 znver2",
    5: "alderlake raptorlake meteorlake sapphirerapids emeraldrapids graniterapids znver3 znver4",
    8: "znver5",
}
# A core that is not listed is at least as wide as the first that had its features.
_NOP_WIDTHS_SINCE = {8: {"sse4a", "avx512vp2intersect"}, 5: {"avxvnni"}, 4: {"avx2"}}


class Target:
    counter = "R15"
    may_share_core = True

    def __init__(self, cpu: str, features: frozenset[str], encode: Encode) -> None:
        self.harness = Harness(features, encode)
        # Never an immediate: Golden Cove folds chains of those in the renamer.
        self.one_cycle_chain = op("ADD64rr", "RAX", "RAX", "RBX")
        self.check_chain = op("IMUL32rr", "EAX", "EAX", "EBX")
        self._wrappers = BranchWrappers(encode)
        self.nop = op("NOOP")
        self.uop_probes = uop_probes(features)
        widths = [width for width, names in _NOP_WIDTHS.items() if cpu in names.split()]
        widths += [width for width, since in _NOP_WIDTHS_SINCE.items() if since <= features]
        self.nop_width = widths[0] if widths else None
        self.helpers = cache(lambda dialect: Helpers(features, Dialect.parse(dialect)))

    def usages(self, opcode: Opcode) -> Sequence[Usage]:
        exception = special(opcode.name)
        if exception.refused:
            raise Unsupported(exception.reason)
        return usages(opcode, exception, self._wrappers)
