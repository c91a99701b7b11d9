"""Words for threads that cannot go on."""

from __future__ import annotations

from cudaview.model.facts import hangs as facts
from cudaview.model.gpu import LANES, bits
from cudaview.model.program import Place
from cudaview.report.threads import spanned, thread_sets
from cudaview.report.wording import Block, advises, always, says, shows
from cudaview.text import counted, numbered, short_name

_ONE_MOMENT = "One snapshot does not prove a hang."


def _are_at(count: int, places: tuple[Place, ...]) -> str:
    return f"{'is' if count == 1 else 'are'} at {', '.join(map(str, places[:3]))}"


def _barrier_short(short: facts.BarrierShort) -> str:
    waiting = f"{short.waiting:,} of {short.block_size:,} threads of block {short.block} wait at {short.place}"
    absent = f"{short.absent:,}"
    if short.waiting + short.absent == short.block_size:
        absent = f"the other {absent}"
    fate = _are_at(short.absent, short.elsewhere) if short.elsewhere else "have exited or are exiting"
    return f"{waiting}; {absent} {fate}"


def _collective_short(short: facts.CollectiveShort) -> str:
    names = f"names {counted(short.named.bit_count(), 'lane')}, and {short.present.bit_count()} are there"
    fate = _are_at(short.absent.bit_count(), short.elsewhere) if short.elsewhere else "exited"
    return f"The mask of the warp collective at {short.place} {names}; {numbered('lane', bits(short.absent))} {fate}"


def _mask_row(label: str, mask: int) -> str:
    cells = "".join("■" if mask >> lane & 1 else "·" for lane in range(LANES))
    return f"{label:<7}{' '.join(cells[first : first + 8] for first in range(0, LANES, 8))}  {mask:#010x}"


def _in_loop_twice(loop: facts.InLoopTwice) -> str:
    who = f": {thread_sets(loop.who)}" if loop.who else ""
    return f"In this loop in two samples, {loop.seconds:.1f} s of running apart{who}."


def _no_exception(calm: facts.NoException) -> str:
    running = ", ".join(f"{short_name(kernel.name)}{kernel.launch}" for kernel in calm.running[:3])
    return f"The dump holds no exception. The GPU was running {running or 'no kernel'}"


def _earliest(first: facts.EarliestError) -> str:
    among = " outside a collective" if first.outside_collectives else ""
    return f"This is likely the first cause: of {counted(first.dumps, 'dump')}, it is the earliest error{among}."


says(facts.BarrierShort, _barrier_short)
says(facts.CollectiveShort, _collective_short)
says(facts.NoPathToBarrier, lambda _: "No path in the code leads from there to this barrier.")
says(facts.NoPathToCollective, lambda _: "No path in the code leads from there to a collective.")
says(facts.SameInBlocks, lambda same: f"The same holds in {spanned('block', same.blocks, same.grid)}.")
says(facts.SameInWarps, lambda same: f"Seen in {counted(same.warps, 'warp')}, the first in block {same.first_block}.")
says(
    facts.ExitsUsuallyCount,
    lambda _: "GPUs from Volta on usually count exited threads as arrived, but CUDA does not promise it.",
)
says(facts.BarrierCannotOpen, lambda _: f"The barrier cannot open unless those threads exit. {_ONE_MOMENT}")
says(facts.CollectiveUndefined, lambda _: f"The result is undefined, and the warp may wait for ever. {_ONE_MOMENT}")
says(facts.Spinning, lambda spin: f"No progress at {spin.place}, where {counted(spin.threads, 'thread')} spin")
says(facts.InLoopTwice, _in_loop_twice)
says(
    facts.LoopOnlyPolls, lambda _: "The loop only reads memory. No block has finished, and no other thread is at work."
)
says(
    facts.OnlyOthersCanEndIt,
    lambda _: "Only the host, another kernel or another GPU can end it now, and one of them still may.",
)
says(facts.NoException, _no_exception)
says(
    facts.LooksLikeSnapshot,
    lambda _: "A dump that was asked for, as of a hang, looks like this. Threads by place shows where each thread was.",
)
says(facts.InCollective, lambda inside: f"No exception: the GPU was in the collective {short_name(inside.kernel)}")
says(facts.WaitsForAnotherRank, lambda _: "It was probably only waiting for another rank.")
says(facts.EarliestError, _earliest)
says(facts.CollectiveLostItsPeer, lambda _: "A collective often faults only because a peer has died.")

shows(
    facts.LaneMasks, lambda masks: Block("Lanes", (_mask_row("mask", masks.named), _mask_row("active", masks.present)))
)

advises(
    facts.GuardInPlaceOfReturn,
    always("Let every thread reach the barrier: guard the work with the condition, in place of returning early."),
)
advises(
    facts.MoveBarrierOutOfBranch,
    always("Move __syncthreads() out of the branch, so that every thread of the block reaches it."),
)
advises(
    facts.NarrowTheMask,
    always("Name only the lanes that take this branch: take the mask with __ballot_sync before it."),
)
advises(facts.FindTheWriter, always("Find what should write the value that the loop waits for."))
