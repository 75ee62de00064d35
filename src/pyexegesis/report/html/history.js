// The findings of each run.

const WHOLE_SHARE = 0.9; // of the most records that any run has on that CPU

function runLines(run) {
  const label = `run ${run.id}, ${run.started.slice(0, 16).replace("T", " ")}`;
  // A night that measured little finds little, and that is no improvement.
  if (run.errors.length) return [{ label, bars: [], note: `failed: ${run.errors.join("\n")}`, className: "bad failure" }];
  return Object.entries(run.counts).map(([cpu, counts]) => {
    const alarms = (counts.new ?? 0) + (counts.worse ?? 0);
    const findings = ["first", "known", "accepted"].reduce((sum, state) => sum + (counts[state] ?? 0), alarms);
    const isPartial = data.runs.some((other) => (counts.ok ?? 0) < WHOLE_SHARE * other.counts[cpu]?.ok);
    return {
      label: hasManyCpus ? `${label}, ${cpu}` : label,
      bars: [[isPartial ? "inconclusive" : "differs", findings], ["new", alarms]],
      note: `${isPartial ? "partial: " : ""}${counted(findings, "finding")} in ${counted(counts.ok ?? 0, "record")}, ${grouped(alarms)} new, ${grouped(counts.fixed ?? 0)} fixed`,
    };
  });
}

function showHistory() {
  byId("history")?.append(barChart([...data.runs].reverse().flatMap(runLines), [["differs", "findings"], ["new", "new or worse"]]));
}
