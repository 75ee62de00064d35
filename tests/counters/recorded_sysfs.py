"""Trees like those under /sys on machines that the tests may not run on."""

PMUS = "bus/event_source/devices"
CPUS = "devices/system/cpu"

ALDER_LAKE = {
    f"{PMUS}/cpu_core/type": "4",
    f"{PMUS}/cpu_core/cpus": "0-7",
    f"{PMUS}/cpu_atom/type": "10",
    f"{PMUS}/cpu_atom/cpus": "8-15",
    f"{PMUS}/uncore_imc_0/cpumask": "0",
    **{f"{CPUS}/cpu{core}/topology/thread_siblings_list": f"{core & ~1}-{core | 1}" for core in range(8)},
}
BIG_LITTLE = {
    f"{PMUS}/armv8_cortex_a55/type": "8",
    f"{PMUS}/armv8_cortex_a55/cpus": "0-3",
    f"{PMUS}/armv8_cortex_a76/type": "9",
    f"{PMUS}/armv8_cortex_a76/cpus": "4-5,6-7",
    f"{CPUS}/cpu0/cpu_capacity": "414",
    f"{CPUS}/cpu4/cpu_capacity": "1024",
}
ONE_PMU_FOR_THREE_KINDS = {
    f"{PMUS}/armv8_pmuv3/type": "8",
    f"{PMUS}/armv8_pmuv3/cpus": "0-5",
    f"{CPUS}/online": "0-5",
    **{
        f"{CPUS}/cpu{core}/{name}": values[core // 2]
        for name, values in {
            "regs/identification/midr_el1": ("0x410fd461", "0x412fd470", "0x412fd480"),
            "cpu_capacity": ("280", "850", "1024"),
        }.items()
        for core in range(6)
    },
}
GRAVITON = {f"{PMUS}/armv8_pmuv3_0/type": "8", f"{PMUS}/armv8_pmuv3_0/cpus": "0-63"}
RYZEN = {f"{PMUS}/cpu/type": "4", f"{PMUS}/ibs_op/type": "11"}
VIRTUAL_MACHINE = {f"{PMUS}/software/type": "1"}


def use_sysfs(files, directory, monkeypatch):
    for name, text in files.items():
        path = directory / "sys" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    monkeypatch.setenv("SYSFS_PATH", str(directory / "sys"))
