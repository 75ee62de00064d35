"""Processor names that LLVM 22's scheduling tables do not explain: aliases, and AMD's GPUs."""

from collections.abc import Collection

from pyexegesis.host.cpu import entries


def _aliases(text: str) -> dict[str, str]:
    return {alias: name for name, aliases in entries(text) for alias in aliases}


CPU_ALIASES = _aliases(
    "amdfam10:barcelona arrowlake-s:arrowlake_s athlon:athlon-tbird athlon-xp:athlon-4,athlon-mp "
    "bonnell:atom broadwell:core_5th_gen_avx,core_5th_gen_avx_tsx core2:core_2_duo_ssse3 "
    "goldmont:atom_sse4_2_movbe goldmont-plus:goldmont_plus graniterapids-d:graniterapids_d "
    "haswell:core-avx2,core_4th_gen_avx,core_4th_gen_avx_tsx icelake-client:icelake_client "
    "icelake-server:icelake_server ivybridge:core-avx-i,core_3rd_gen_avx k8:athlon-fx,athlon64,opteron "
    "k8-sse3:athlon64-sse3,opteron-sse3 knl:mic_avx512 nehalem:corei7,core_i7_sse4_2 "
    "penryn:core_2_duo_sse4_1 pentium-m:pentium_m pentium-mmx:pentium_mmx pentium2:pentium_ii "
    "pentium3:pentium3m,pentium_iii,pentium_iii_no_xmm_regs pentium4:pentium4m,pentium_4 "
    "pentiumpro:pentium_pro prescott:pentium_4_sse3 sandybridge:corei7-avx,core_2nd_gen_avx "
    "silvermont:slm,atom_sse4_2 skylake-avx512:skx,skylake_avx512 westmere:core_aes_pclmulqdq "
    "apple-a7:cyclone,apple-a8,apple-a9 apple-a12:apple-s4,apple-s5 apple-a13:apple-s6,apple-s7,apple-s8 "
    "apple-a14:apple-m1 apple-a15:apple-m2 apple-a16:apple-m3,apple-s9,apple-s10 apple-m4:apple-a18 "
    "apple-m5:apple-a19 neoverse-n2:cobalt-100"
)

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
