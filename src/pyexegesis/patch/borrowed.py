"""Keeping other models as they are, where they read a field that the patch changes."""

import re

from pyexegesis.patch.source import Source
from pyexegesis.tablegen.source.parser import parse


def without_borrowed(source: Source, text: str) -> str:
    """Ice Lake's file has SkylakeServerModel.LoadLatency. It gets its own model's field, or the old value."""
    document, machine = source.machine

    def kept(reference: re.Match[str]) -> str:
        field, old = machine.field_named(reference[1]), source.field_of(machine.title, reference[1])
        now = document.current(machine)[0].field_named(reference[1])
        if (now and now.value and now.value.text) == (field and field.value and field.value.text):
            return reference[0]
        own = [each.title for each in parse(text[: reference.start()]) if each.base == "SchedMachineModel"]
        is_same = own and source.field_of(own[-1], reference[1]) == old
        return f"{own[-1]}.{reference[1]}" if is_same else str(old)

    return re.sub(rf"\b{re.escape(machine.title)}\.(\w+)", kept, text)
