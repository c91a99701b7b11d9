"""Follows a NaN or an Inf back to the instruction that made it from good inputs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cudaview.analysis.values.naming import Naming, number_text
from cudaview.binary.sass import registers
from cudaview.emulator.dataflow import BANK, LITERAL, Held, How, Step
from cudaview.model.facts.values import Computes, OperandFrom
from cudaview.model.frames import is_library

_MOST_BRANCHES, _MOST_TESTED, _MOST_REASONS = 12, 200, 4
_ON_BITS = ("LOP3", "SHF", "SHL", "IMAD", "IADD3", "IADD", "VIADD", "LEA")
_QUIET_NANS = (0x7FFFFFFF, 0x7FC00000)


class Origin(NamedTuple):
    step: Step  # that computed it, or else loaded it or brought it in as a constant
    tested: Sequence[Held] = ()  # for a constant, the numbers that made the code choose it
    is_masked: bool = False


def is_bad(held: Held) -> bool:
    return held.is_real and not math.isfinite(held.number)


def _is_constant(naming: Naming, held: Held) -> bool:
    return held.home == LITERAL or (held.home.startswith(BANK) and not naming.name(held))


def origin_of(naming: Naming, held: Held) -> Origin:
    """An Inf that leads to a NaN is not followed, since the NaN is made where it meets a 0 or another Inf."""
    test: Callable[[float], bool] = math.isnan if math.isnan(held.number) else math.isinf
    while True:
        path = list(naming.flow.path(held))
        step, choices = path[-1], [turn for each in path for turn, _ in each.choices]
        alike = [each for each in _as_reals(naming, step) if test(each.number)]
        variables = [each for each in alike if not _is_constant(naming, naming.flow.made(each).held)]
        if variables or (
            alike and step.signs and not choices and naming.line(naming.flow.made(alike[0])) != naming.line(step)
        ):
            held = (variables or alike)[0]
            continue
        if not (alike or _is_constant(naming, step.held)):
            return _of_routine(naming, step) if _is_inside_routine(naming, step) else Origin(step)
        # A routine such as sqrtf tests its operand, and then gives a constant.
        division, tested = _tested(naming, step, choices)
        if following := next((each for each in tested if test(each.number)), None):
            held = following
        elif division:
            return Origin(division)
        elif alike and not tested:
            held = alike[0]
        else:
            return Origin(_as_constant(step), tested, _is_masked(naming, path))


def _as_constant(step: Step) -> Step:
    return step._replace(how=How.GIVEN, held=step.held._replace(home=LITERAL))


def _is_inside_routine(naming: Naming, step: Step) -> bool:
    """Whether it works on the bits of a float, or on an Inf of its own line's, as expf and acos do."""

    def is_by_bits(made: Step) -> bool:
        return made.how is How.COMPUTED and naming.flow.recording.instruction(made.turn).opcode in _ON_BITS

    paths = [list(naming.flow.path(each)) for each in step.inputs if each.is_real]
    makers = [path[-1] for path in paths if not _is_masked(naming, path)]
    own = [each for each in makers if naming.line(each) == naming.line(step)]
    has_own_inf = any(is_bad(each.held) and _is_constant(naming, each.held) for each in own)
    return is_by_bits(step) or any(map(is_by_bits, own)) or has_own_inf


def _of_routine(naming: Naming, step: Step) -> Origin:
    """Gives the numbers that the line starts from, since what lies between would tell a reader nothing."""
    flow, line = naming.flow, naming.line(step)
    left, found, seen = list(step.inputs), dict[str, Held](), set[object]()
    while left and len(seen) < _MOST_TESTED:
        made = flow.made(held := left.pop(0))
        if (identity := (made.turn, made.thread, *made.held[2:4])) in seen or _is_constant(naming, made.held):
            continue
        seen.add(identity)
        if made.how is How.COMPUTED and naming.line(made) == line:
            left += made.inputs
        elif held.is_real:
            found.setdefault(number_text(held), held)
    nearest = [each for each in step.inputs if each.is_real and not _is_constant(naming, flow.made(each).held)]
    tested = list(found.values()) if found and not left else nearest
    return Origin(_as_constant(step), tested) if tested else Origin(step)


def is_fused(naming: Naming, step: Step) -> bool:
    """Whether it is an FMA of values from other lines, on a line that has no product."""
    if step.how is not How.COMPUTED or "FMA" not in naming.flow.recording.instruction(step.turn).opcode:
        return False
    text, makers = naming.text(naming.place(step)), map(naming.flow.made, step.inputs[:2])
    is_product = all(abs(each.number) != 1 and not _is_constant(naming, each) for each in step.inputs[:2])
    has_none = bool(text) and not re.search(r"\*|mul|fma|dot", text)
    return is_product and has_none and all(naming.line(each) != naming.line(step) for each in makers)


def _is_masked(naming: Naming, path: Sequence[Step]) -> bool:
    instruction = naming.flow.recording.instruction
    return any(not holds and "LD" in instruction(turn).opcode for step in path for turn, holds in step.choices)


def _as_reals(naming: Naming, step: Step) -> Iterator[Held]:
    """Gives a step's floating-point inputs. Code may round or scale a float with integer instructions."""
    for held in step.inputs:
        if held.is_real:
            yield held
        elif held.size == 4 and not step.signs:
            maker = naming.flow.made(held)
            if maker.kind == "F32" or (maker.held.home == "global" and held.bits & 0x7FFFFFFF in _QUIET_NANS):
                yield held._replace(kind="F32")


def _tested(naming: Naming, step: Step, choices: Sequence[int]) -> tuple[Step | None, list[Held]]:
    """Finds the numbers whose tests led to a step on its line, and the division that they belong to, if any."""
    flow, thread, line = naming.flow, step.thread, naming.line(step)
    turns = [step.turn, *(turn for turn in choices if flow.recording.turn(turn).issued >> thread & 1)]
    branches = flow.history.decisions(thread)
    for turn in branches[: branches.searchsorted(step.turn)][: -_MOST_BRANCHES - 1 : -1].tolist():
        if naming.line(step._replace(turn=turn)) != line:
            break
        turns.append(turn)
    read = ((turn, name) for turn in turns for name in sorted(registers.read(flow.recording.instruction(turn))))
    left, found = [flow.register(turn, thread, name) for turn, name in read if "P" in name], dict[str, Held]()
    for _ in range(_MOST_TESTED):
        if not left:
            break
        test = flow.made(left.pop(0))
        if test.how is How.COMPUTED and flow.recording.instruction(test.turn).opcode == "FCHK":
            return test, list(test.inputs)
        reals = list(_as_reals(naming, test))
        variables = [each for each in reals if not _is_constant(naming, flow.made(each).held)]
        found |= {number_text(each): each for each in variables if number_text(each) not in found}
        others = [each for each in test.inputs if all(each[:4] != real[:4] for real in reals)]
        left += others if naming.line(test) == line else []
    return None, list(found.values())


def computes(naming: Naming, origin: Origin) -> Computes:
    step = origin.step
    tested = tuple(map(number_text, origin.tested[:2]))
    chain = naming.captured.module.chain(naming.flow.recording.turn(step.turn).pc)
    own = [place for place in chain if place.line and not is_library(place.file)]
    caller = own[1] if own[1:] else None
    return Computes(naming.block, naming.thread(step.thread), naming.formula(step), tested, step.turn, caller)


def reasons(naming: Naming, origin: Origin) -> list[OperandFrom]:
    """Says where the operands that are to blame came from, and theirs in turn."""
    left, found = [(0, held) for held in _suspects(naming, origin)], list[OperandFrom]()
    while left and len(found) < _MOST_REASONS:
        depth, held = left.pop(0)
        source = origin_of(naming, held) if is_bad(held) else _root(naming, held)
        step = source.step
        formula = "what nothing wrote" if step.how is How.UNWRITTEN else naming.formula(step)
        is_second = not depth and any(other.value == number_text(held) for other in found)
        reason = OperandFrom(
            number_text(held),
            formula,
            naming.place(step),
            source.is_masked,
            bool(depth),
            naming.place(origin.step) if is_second else None,
            tuple(map(number_text, source.tested[:2])),
        )
        if all((reason.formula, reason.place.line) != (other.formula, other.place.line) for other in found):
            found.append(reason)
            if is_bad(held) or (held.number and naming.line(step) == naming.line(origin.step)):
                left[:0] = [(depth + 1, each) for each in _suspects(naming, source)]
    return found


def _root(naming: Naming, held: Held) -> Origin:
    """Goes back past the instructions that leave a number as it is, as a product leaves a 0."""
    while True:
        path = list(naming.flow.path(held))
        variables = [each for each in path[-1].inputs if not _is_constant(naming, each)]
        same = next((each for each in variables if each.is_real and each.number == held.number), None)
        is_sum = sum(each.number == held.number for each in variables) > 1 and "+" in naming.formula(path[-1])
        if _is_inside_routine(naming, path[-1]):
            return _of_routine(naming, path[-1])
        if not same or is_sum:
            return Origin(path[-1], is_masked=_is_masked(naming, path))
        held = same


def _suspects(naming: Naming, origin: Origin) -> list[Held]:
    inputs = [each for each in origin.tested or origin.step.inputs if each.is_real and not _is_constant(naming, each)]
    if infinite := [each for each in inputs if is_bad(each)]:
        opcode = naming.flow.recording.instruction(origin.step.turn).opcode
        zeros = [each for each in inputs[:2] if each.number == 0 and ("MUL" in opcode or "FMA" in opcode)]
        return [*infinite[:2], *zeros]
    masked = [each for each in inputs if _is_masked(naming, list(naming.flow.path(each)))]
    is_division = origin.step.how is How.COMPUTED and "/" in naming.formula(origin.step)
    return masked[:1] or (inputs[-1:] if is_division else sorted(inputs, key=lambda each: -abs(each.number))[:1])
