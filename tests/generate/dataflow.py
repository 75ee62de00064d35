"""Following dependencies round a generated loop. `effects` gives what some bytes read and write."""


def next_copies(built, effects, outputs_of):
    """For each copy in turn: the next copy, and those of its inputs that wait for `outputs_of` this one."""
    lines = built.snippet.lines
    is_copy = [type(step) is tuple for step in built.plan.steps]
    for start in (index for index, copy in enumerate(is_copy) if copy):
        waiting = outputs_of(lines[start])
        for index in range(start + 1, start + len(lines) + 1):
            line = lines[index % len(lines)]
            reads, writes = effects(line.code)
            if is_copy[index % len(lines)]:
                yield line.instruction, reads & waiting
                break
            waiting = waiting | writes if reads & waiting else waiting - writes
