"""What limits a model's figure for an inner loop."""

from pyexegesis.code.loops.inner import InnerLoop


def caveats(loop: InnerLoop) -> list[str]:
    actions = [loop.code.actions[index] for index in loop.indexes(loop.paths[0])]
    notes = {
        "it branches inside, and this is its likeliest path, with no branch mispredicted": loop.paths[1:],
        "it makes a call, and the callee's cycles are left out": any(each.flow == "call" for each in actions),
    }
    return [note for note, applies in notes.items() if applies]
