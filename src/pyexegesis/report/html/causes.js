// The definitions to edit, and all that is known of one.

const causeTable = new Table(byId("causes"), [
  ...cpuColumns((cause) => cause.cpu),
  { title: "cause", width: "3fr", key: (cause) => cause.name },
  { title: "line", width: "minmax(210px, 2fr)", needs: hasManyCpus ? 920 : 820, key: (cause) => cause.line, className: () => "quiet place" },
  { title: "findings", width: "76px", isNumber: true, key: (cause) => cause.findings, show: (cause) => grouped(cause.findings), className: (cause) => (cause.alarms ? "new" : "") },
  { title: "removes", width: "80px", isNumber: true, needs: 640, key: (cause) => cause.removes, show: (cause) => (cause.edit ? grouped(cause.removes) : "") },
  { title: "error", width: "92px", isNumber: true, key: (cause) => cause.gain, show: (cause) => cause.error },
  { title: "edit", width: "5fr", isBelow: true, key: (cause) => cause.edit },
], (cause, isStep) => view.change({ ...NO_FILTERS, cause: cause.id }, isStep), (order) => view.change({ order }));

function showCause(cause) {
  if (!cause) return byId("cause").replaceChildren();
  const steps = cause.edit.split("; ").map((step) => element("li", "", step));
  const facts = {
    kind: cause.kind,
    findings: `${grouped(cause.findings)}, in ${counted(cause.opcodes, "opcode")}${cause.alarms ? `; ${grouped(cause.alarms)} new or worse` : ""}`,
    removes: cause.edit && `${grouped(cause.removes)}, with no other edit`,
    breaks: cause.breaks && `${counted(cause.breaks, "value")} that now agree${cause.breaks === 1 ? "s" : ""}`,
    error: cause.error,
  };
  const list = () => {
    view.change({ ...NO_FILTERS, cause: cause.id });
    byId("values").focus();
  };
  byId("cause").replaceChildren(
    element("h2", "", cause.name),
    element("p", "quiet", [hasManyCpus && cause.cpu, cause.line || "Its source is not known."].filter(Boolean).join(": ")),
    ...titled([["Edit", cause.edit && element("ul", "edit", ...steps)]]),
    definitions(facts),
    button("List its findings", list),
    ...titled([
      ["A checked patch, for your llvm-project", cause.command && copyable(cause.command, "command")],
      [`${counted(cause.overrides.length, "opcode")} to override`, cause.overrides.length && copyable(cause.overrides.join(", "), "opcodes")],
    ]));
}
