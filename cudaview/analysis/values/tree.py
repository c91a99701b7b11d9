"""The tree of source lines and values that made a value, a level at a time."""

from __future__ import annotations

from cudaview.analysis.values.naming import Naming, number_text
from cudaview.analysis.values.nans import is_bad
from cudaview.emulator.dataflow import Held, How, Step
from cudaview.model.rewinds import ValueNode

_WIDEST, _MOST_ON_A_LINE = 8, 64  # values under one, past which a line is cut; its instructions


def node(naming: Naming, held: Held) -> ValueNode:
    path = list(naming.flow.path(held))
    step = path[-1]
    if not held.kind and step.kind and held.size == 4 and step.kind in ("F32", "TF32"):
        held = held._replace(kind="F32")
    count, inputs = _on_its_line(naming, step)
    if step.how is How.UNWRITTEN:
        how = f"{naming.name(step.held)}, which nothing wrote"
    elif count > 1:
        how = naming.text(naming.place(step)).strip() or f"… {naming.formula(step)}"
    else:
        is_masked = any(not holds for each in path for _, holds in each.choices)
        how = naming.formula(step) or ("a constant, by a mask" if is_masked else "a constant")
    through = [each.held for each in path[1:] if each.held.home == "shared" and each.how is How.MOVED]
    how += f", through {naming.name(through[0])}" if through else ""
    turn = min(step.turn, len(naming.flow.recording) - 1)
    return ValueNode(
        number_text(held),
        how,
        naming.place(step),
        naming.thread(step.thread),
        turn,
        step if inputs else None,
        is_bad(held),
    )


def children(naming: Naming, parent: ValueNode) -> list[ValueNode]:
    assert isinstance(parent.key, Step)
    return [node(naming, held) for held in _on_its_line(naming, parent.key)[1]]


def _on_its_line(naming: Naming, last: Step) -> tuple[int, list[Held]]:
    """Counts the instructions of one thread on one line that lead to a step, and gives what they start from."""
    flow, line = naming.flow, naming.line(last)
    pcs = {flow.recording.turn(last.turn).pc} if last.how is How.COMPUTED else set()
    left, found, seen = list(last.inputs), list[Held](), set[object]()
    while left:
        step = flow.made(held := left.pop(0))
        if (identity := (step.turn, step.thread, *step.held[2:4])) in seen or "P" in held.home:
            continue
        seen.add(identity)
        is_own = step.how is How.COMPUTED and step.thread == last.thread and naming.line(step) == line
        has_room = len(found) + len(left) + len(step.inputs) <= _WIDEST and len(pcs) < _MOST_ON_A_LINE
        if is_own and has_room and (pc := flow.recording.turn(step.turn).pc) not in pcs:
            pcs.add(pc)
            left += step.inputs
        elif step.how is not How.GIVEN or naming.name(step.held) or is_bad(held) or naming.line(step) != line:
            found.append(held)
    return len(pcs), found
