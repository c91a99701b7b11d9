"""Words for where a value came from."""

from __future__ import annotations

from cudaview.model.facts import values as facts
from cudaview.model.facts.values import Split
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.model.rewinds import Agreement, Ending
from cudaview.report.wording import Face, advises, always, by_face, says
from cudaview.text import counted

_ENDINGS = {
    Ending.FINISHED: "the block has ended",
    Ending.FAULT: "a thread faults",
    Ending.DEADLOCK: "all its threads wait for ever",
    Ending.TOO_LONG: "the block has run for as long as a rewind may",
    Ending.TOO_MUCH_MEMORY: "the block has touched as much memory as a rewind may",
    Ending.OTHER_BLOCKS: "the block depends on other blocks",
    Ending.CLOCK: "the block reads the clock",
    Ending.UNKNOWN: "cudaview does not know",
}


def _a(value: str) -> str:
    return "A NaN" if value == "nan" else "An Inf" if value == "inf" else "A -Inf"


def _short(where: Dim3) -> str:
    return str(where) if where.y or where.z else str(where.x)


def _thread(block: Dim3, thread: Dim3) -> str:
    return f"Thread {_short(thread)} of block {_short(block)}"


def _capital(text: object) -> str:
    return str(text)[:1].upper() + str(text)[1:] if str(text).startswith("launch") else str(text)


def _copied(copied: facts.BadValueCopied) -> str:
    if copied.call:
        return f"{_a(copied.value)} is copied into {copied.element} by {copied.call}{(copied.place or Place()).phrase}"
    return f"{_a(copied.value)} is in {copied.element} before a kernel loads it, and no launch put it there"


def _computes(made: facts.Computes) -> str:
    who = _thread(made.block, made.thread)
    called = f" That is called{made.caller.phrase}." if made.caller else ""
    if made.formula:
        return f"{who} computes {made.formula} there.{called}"
    how = f"gets it there from {' and '.join(made.tested)}" if made.tested else "has it as a constant there"
    return f"{who} {how}.{called}"


def _operand(operand: facts.OperandFrom) -> str:
    which = f"{'That' if operand.is_of_last else 'The'} {operand.value}{(operand.used_at or Place()).phrase}"
    if operand.is_masked:
        return f"{which} is what a masked load leaves{operand.place.phrase}."
    if operand.made_from:
        return f"{which} is made from {' and '.join(operand.made_from)}{operand.place.phrase}."
    return f"{which} comes from {operand.formula or 'a constant'}{operand.place.phrase}."


def _reaches(stored: facts.Reaches) -> str:
    others = f" That launch leaves {counted(stored.others, 'more bad element')} in the array." * bool(stored.others)
    return f"It reaches {stored.element}, which is stored{stored.place.phrase}.{others}"


def _checked(checked: facts.RewindChecked) -> str:
    check, of = checked.check, f" of {checked.launch}" if checked.launch else ""
    things = counted(check.count, "register" if check.of_registers else "byte")
    if check.agreement is Agreement.NOT_CHECKED:
        return f"The rewind{of} was not checked against the GPU."
    if check.agreement is Agreement.DIFFERENT:
        return f"The rewind{of} differs from the GPU in {check.differing:,} of {things}."
    within = f", within the error of {' and '.join(check.inexact)}" * (check.agreement is Agreement.CLOSE)
    verb = "has the same values" if check.of_registers else "stored the same values"
    return f"The GPU {verb} as the rewind{of}, in all {things}{within}."


def _ended(ended: facts.RewindEnded) -> str:
    detail = f" {ended.detail or 'the code that comes next'}" if ended.ending is Ending.UNKNOWN else ""
    return f"The rewind stops{ended.place.phrase}, since {_ENDINGS[ended.ending]}{detail}."


def _wrong(wrong: facts.WrongElement) -> str:
    state = f"{wrong.element} is wrong after {wrong.launch}" + ", which does not change it" * (not wrong.is_stored)
    return state + (f". Its thread parts from a right one{wrong.parts_at.phrase}" if wrong.parts_at else "")


def _differs(differs: facts.Differs) -> str:
    others = f" {counted(differs.others, 'more element')} differ{'s' * (differs.others == 1)}." * bool(differs.others)
    return f"It is {differs.value}, and the reference has {differs.expected}.{others}"


def _parts(parts: facts.Parts) -> str:
    (own, other), right, at = parts.counts, f"{parts.right}, which is right", parts.place.phrase
    if parts.split is Split.LOOP:
        return f"The work{at} is done {counted(own, 'time')} for it, and {other:,} for {right}."
    if parts.split is Split.MASK:
        return f"The mask{at} leaves out {counted(own, 'value')} for it, and {other:,} for {right}."
    if parts.split is Split.CHOICE:
        return f"A condition{at} picks another value for it than for {right}."
    if parts.split is Split.EXIT:
        return f"Its thread skips the store by a test{at}. The thread of {right}, does not."
    if parts.split is Split.END_OF_LOOP:
        return f"The loop{at} stores {right}, and ends just before it comes to this one."
    return f"Its thread branches the other way{at} from that of {right}."


def _decides(decides: facts.Decides) -> str:
    whose = "the right one" if decides.is_of_right else "the wrong one"
    return f"For {whose}, the test{decides.place.phrase} is {decides.test}, which is {str(decides.holds).lower()}."


def _same_path(same: facts.SamePath) -> str:
    loads = "".join(f" It loads {own} where that loads {other}." for own, other in same.loads)
    return f"No branch, mask or count of iterations sets it apart from {same.right}, which is right.{loads}"


def _race(race: facts.Race) -> str:
    if race.write is None:
        return f"Shared memory is read{race.read.phrase} before anything has written it, in {race.launch}"
    return f"A read of shared memory{race.read.phrase} races with a write{race.write.phrase}, in {race.launch}"


def _witness(seen: facts.RaceWitness) -> str:
    reads = f"{_thread(seen.block, seen.reader)} reads {seen.element}"
    if seen.writer is None:
        return f"{reads}, and whatever was left there reaches {seen.reaches}."
    early, late = (value or "what nothing wrote" for value in seen.values)
    return (
        f"{reads}, which thread {_short(seen.writer)} writes. In one order of the warps it gets that thread's {late}, "
        f"and in another {early}. That changes {seen.reaches}."
    )


def _nothing(fine: facts.NothingIsBad) -> str:
    state = f"is close to {fine.reference}" if fine.reference else "has no NaN and no Inf"
    return f"{fine.array} {state} after {counted(fine.launches, 'launch')} of {fine.kernel}"


def _look(advice: facts.LookInRewind, face: Face) -> str:
    if face is Face.RECIPE:
        return f"To step through it, stop in that launch and add `rewind: {{block: {list(advice.block)}}}`."
    return "To see all that made it, open the array on the screen and press O." * (face is Face.REPORT)


says(facts.BadValueMade, lambda made: f"{_a(made.value)} is made{made.place.phrase}, in {made.launch}")
says(facts.BadValueCopied, _copied)
says(facts.BadValuePassed, lambda given: f"{_a(given.value)} is passed to {given.launch}, as {given.argument}")
says(
    facts.BadValueNotFollowed,
    lambda bad: f"{_a(bad.value)} is in {bad.element} after {bad.launch}, and what made it is not known",
)
says(facts.Computes, _computes)
says(facts.FusedProduct, lambda _: "The product is written on an earlier line, and the compiler has joined the two.")
says(facts.OperandFrom, _operand)
says(facts.Reaches, _reaches)
says(
    facts.PassedOn,
    lambda on: f"{_capital(on.launch)} loads it from {on.loaded}{on.load.phrase}, and it reaches {on.stored}.",
)
says(facts.LeftAlone, lambda left: f"{_capital(left.launch)} finds it in {left.element}, and leaves it there.")
says(facts.RewindChecked, _checked)
says(facts.RewindEnded, _ended)
says(facts.IsRewind, lambda rewind: f"This is block {_short(rewind.block)} of {rewind.launch}, run on the CPU")
says(
    facts.InputsOverwritten,
    lambda _: "The block overwrites what it reads, and memory was taken after it began, so its inputs may be wrong.",
)
says(facts.RunsDiffer, lambda _: "The program did something else when it was run again, so it was followed no further.")
says(facts.StorerNotFound, lambda lost: f"None of the {counted(lost.tried, 'block')} that were rewound stores it.")
says(facts.TooManyLaunches, lambda many: f"It was followed back through {many.count} launches, which is the limit.")
says(facts.WrongElement, _wrong)
says(facts.Differs, _differs)
says(facts.StoredBy, lambda by: f"{_thread(by.block, by.thread)} stores it{by.place.phrase}.")
says(facts.Parts, _parts)
says(facts.Decides, _decides)
says(facts.SamePath, _same_path)
says(facts.NoneIsRight, lambda _: "No element that the launch stores is right, so there is none to set beside it.")
says(facts.TooLargeToCompare, lambda _: "It is made from too many values to be set beside a right one.")
says(facts.PastTheLaunch, lambda past: f"Going by its neighbours, its thread lies outside the launch, {past.shape}.")
says(facts.Race, _race)
says(facts.RaceWitness, _witness)
says(facts.NothingIsBad, _nothing)

advises(facts.AddBarrier, always("Put a barrier between the two, such as __syncthreads(), that every thread reaches."))
advises(facts.WriteFirst, always("Write that element first, or keep the read within what was written."))
advises(facts.RewindFirst, by_face("Press Z for one.", "Start one with `rewind`.", ""))
advises(facts.LookInRewind, _look)
