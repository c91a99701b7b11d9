"""Words for what compute-sanitizer and cuda-memcheck report."""

from __future__ import annotations

from cudaview.model.facts import sanitizer as facts
from cudaview.model.logs.tools import Defect
from cudaview.report.wording import advises, always, says
from cudaview.text import counted, short_name, size_in_words

_FIXES = {
    Defect.ACCESS: "To stop there, with every lane's variables, build with -G and run: cudaview ./app",
    Defect.RACE: "Put __syncthreads(), or within a warp __syncwarp(), between the two.",
    Defect.STREAM_RACE: "Make the stream that uses it wait for the one that allocates or frees it: cudaStreamWaitEvent",
    Defect.BARRIER: "Let every thread that the barrier waits for reach it.",
    Defect.DEADLOCK: "Check that the arrivals and the bytes add up to what the barrier expects, in every phase.",
    Defect.TENSOR_MEMORY: "Check the columns against those that tcgen05.alloc gave.",
    Defect.UNINITIALIZED_READ: "Write that memory first, with cudaMemset or a copy.",
    Defect.UNINITIALIZED_COPY: "Write that memory first, with cudaMemset. Padding in a struct is harmless.",
}


def _race(found: facts.DefectFound) -> str:
    sides = list(dict.fromkeys(f"a {side.verb}{side.place.phrase}" for side in found.report.sides))
    if len(sides) == 1:
        sides.append("another there")
    return f"A race in shared memory between {' and '.join(sides)}" if sides else "A race in shared memory"


def _defect(found: facts.DefectFound) -> str:
    report, at = found.report, found.place.phrase
    size, memory = counted(report.size, "byte"), f"{report.space} memory".strip()
    match report.defect:
        case Defect.ACCESS:
            return f"{'Possibly invalid' if report.is_potential else 'Invalid'} {report.verb} of {size} of {memory}{at}"
        case Defect.UNINITIALIZED_READ:
            return f"A read of {size} of {memory} that was never written{at}"
        case Defect.UNINITIALIZED_COPY:
            return f"A copy of {size}{at} reads GPU memory that was never written"
        case Defect.RACE:
            return _race(found)
        case Defect.BARRIER:
            return f"Barrier error{at}: {report.headline.lower()}"
        case Defect.DEADLOCK:
            return f"A deadlock{f' in {report.headline}' if report.headline else ''}{at}"
        case Defect.TENSOR_MEMORY:
            return f"A misuse of tensor memory{at}"
        case Defect.LEAK:
            return f"{report.headline or 'GPU memory'} was never freed{f', allocated{at}' if at else ''}"
        case Defect.UNUSED:
            return "Part of an allocation was never written"
    return report.headline + at


def _near(near: facts.NearAllocation) -> str:
    start, size, side, distance = near.nearest
    relation = side if side == "inside" else f"{counted(distance, 'byte')} {side}"
    return f"It is {relation} the nearest allocation, of {size_in_words(size)} at {start:#x}."


def _called_from(caller: facts.CalledFrom) -> str:
    function = f", in {short_name(caller.place.function)}" if caller.place.function else ""
    return f"{'Launched' if caller.is_launch else 'Called'} from {caller.place.file}:{caller.place.line}{function}."


def _call_failed(failed: facts.CallFailed) -> str:
    name = f" ({failed.error})" if failed.error else ""
    return f"{failed.call} failed with error {failed.number}{name}{failed.place.phrase}"


def _handled(handled: facts.UsuallyHandled) -> str:
    if handled.by_nccl:
        return "NCCL tries each of its kernels and features as it starts, and ignores this failure."
    return "Libraries such as MPI and NCCL probe for this error, and handle it."


says(facts.DefectFound, _defect)
says(facts.BadAddress, lambda bad: f"Address {bad.address:#x} is {bad.reason or 'not valid'}.")
says(facts.NullPointer, lambda _: "That is a null pointer, or a small offset from one.")
says(facts.NearAllocation, _near)
says(
    facts.IndexProbablyOverflowed,
    lambda _: (
        "It lies far before an allocation of 2 GiB or more. An offset that is worked out in 32 bits does that "
        "when it overflows and turns negative."
    ),
)
says(facts.FirstUnwritten, lambda first: f"The first such byte is at offset {first.offset:,} of the copy.")
says(facts.CalledFrom, _called_from)
says(facts.CallFailed, _call_failed)
says(
    facts.CallFailedBefore,
    lambda before: f"The cause may lie earlier: {_call_failed(before.failure)}, which can leave a pointer unset.",
)
says(facts.ErrorMeans, lambda means: f"It means: {means.text}.")
says(facts.UsuallyHandled, _handled)
says(facts.LeakedInAll, lambda leaked: f"In all, {size_in_words(leaked.size)} leaked.")
says(
    facts.NotAllPrinted,
    lambda total: (
        f"The sanitizer counted {counted(total.counted, 'error')}, and did not print {total.unprinted:,} of them."
    ),
)
says(
    facts.ErrorsLeftOut,
    lambda total: f"The sanitizer counted {counted(total.counted, 'error')}, which this log leaves out",
)
says(facts.SanitizerClean, lambda _: "The sanitizer reported no error, for the one kind that this run looked for")
says(facts.SanitizerUnfinished, lambda _: "The log ends before the sanitizer's summary, so this is no clean run")
says(facts.SanitizerSays, lambda status: f"The sanitizer says: {status.text}")
says(facts.NeitherBugNorClean, lambda _: "This shows no bug in a kernel, and it is no clean run either.")

advises(facts.FixDefect, lambda fix, face: _FIXES.get(fix.defect, ""))
advises(facts.WidenTheIndex, always("Widen before you multiply: (int64_t)row * stride, or in Triton row.to(tl.int64)"))
advises(facts.KeepClusterTogether, always("Call cluster.sync() before the first such access, and again before exit."))
advises(
    facts.CheckEarlierCall,
    always("It reports an earlier failure, often of a launch. Check the launch or the call before it."),
)
advises(facts.HideApiErrors, always("To leave these out: compute-sanitizer --report-api-errors no COMMAND"))
says(facts.LaneNotInMask, lambda _: "A shuffle or a vote is illegal in a lane that its own mask leaves out.")
advises(facts.CheckTheMask, always("Check the mask on that line: it must hold every lane that runs it."))
