"""Processor names that LLVM 22's scheduling tables do not explain: aliases, and AMD's GPUs."""

from collections.abc import Collection

from pyexegesis.arch import load_arch
from pyexegesis.arch.patterns import entries
from pyexegesis.isa import ARCHES


def _aliases(text: str) -> dict[str, str]:
    return {alias: name for name, aliases in entries(text) for alias in aliases}


CPU_ALIASES = _aliases(" ".join(load_arch(arch).cpu_aliases for arch in ARCHES))

GPU_ALIASES = _aliases(
    "gfx600:tahiti gfx601:pitcairn,verde gfx602:hainan,oland gfx700:kaveri gfx701:hawaii "
    "gfx703:kabini,mullins gfx704:bonaire gfx801:carrizo gfx802:iceland,tonga "
    "gfx803:fiji,polaris10,polaris11 gfx805:tongapro gfx810:stoney "
    "r600:rv630,rv635 rs880:rs780,rv610,rv620 rv770:rv740 cedar:palm cypress:hemlock sumo:sumo2 cayman:aruba"
)

_GPUS_BY_FEATURES = {
    (): "gfx600 gfx601 gfx602 gfx700 gfx701 gfx702 gfx703 gfx704 gfx705 gfx802 gfx803 gfx805 gfx1030 gfx1031 "
    "gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 "
    "gfx1200 gfx1201 gfx1250 gfx1251 gfx10-3-generic gfx11-generic gfx12-generic "
    "r600 r630 rs880 rv670 rv710 rv730 rv770 cedar cypress juniper redwood sumo barts caicos cayman turks",
    ("xnack",): "gfx801 gfx810 gfx900 gfx902 gfx904 gfx909 gfx90c gfx1010 gfx1011 gfx1012 gfx1013 "
    "gfx9-generic gfx10-1-generic",
    ("sramecc", "xnack"): "gfx906 gfx908 gfx90a gfx942 gfx950 gfx9-4-generic",
}
GPU_FEATURES = {name: features for features, names in _GPUS_BY_FEATURES.items() for name in names.split()}


def spelling(name: str, known: Collection[str]) -> str | None:
    """The CPU among `known` that `name` means, in any letter case. An alias gives its canonical name."""
    if name in known and name not in CPU_ALIASES:
        return name
    spellings = {candidate.lower(): candidate for candidate in known}
    return spellings.get(CPU_ALIASES.get(name.lower(), "")) or spellings.get(name.lower())
