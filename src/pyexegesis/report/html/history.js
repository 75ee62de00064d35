// The findings of each run.

function showHistory() {
  const lines = data.runs.flatMap((run) =>
    Object.entries(run.counts).map(([cpu, counts]) => {
      const label = `run ${run.id}, ${run.started.slice(0, 16).replace("T", " ")}${hasManyCpus ? `, ${cpu}` : ""}`;
      // A night that measured little finds little, and that is no improvement.
      if (run.errors.length) return { label, bars: [], note: `failed: ${run.errors[0]}`, className: "bad" };
      const alarms = (counts.new ?? 0) + (counts.worse ?? 0);
      const findings = ["first", "known", "accepted"].reduce((sum, state) => sum + (counts[state] ?? 0), alarms);
      return {
        label,
        bars: [["differs", findings], ["new", alarms]],
        note: `${counted(findings, "finding")} in ${counted(counts.ok ?? 0, "record")}, ${grouped(alarms)} new, ${grouped(counts.fixed ?? 0)} fixed`,
      };
    }));
  byId("history")?.append(barChart(lines.reverse(), [["differs", "findings"], ["new", "new or worse"]]));
}
