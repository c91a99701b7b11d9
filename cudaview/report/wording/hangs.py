"""Words for threads that cannot go on."""

from __future__ import annotations

from cudaview.model.facts import hangs as facts
from cudaview.model.gpu import LANES, bits
from cudaview.model.program import Place
from cudaview.model.waits import ExternalReleaser, Role, WaitKind
from cudaview.report.threads import spanned, thread_sets
from cudaview.report.waits import EXTERNAL, wait_object
from cudaview.report.wording import TextBlock, advises, always, by_face, says, shows
from cudaview.text import counted, numbered, short_name

_ONE_MOMENT = "One snapshot does not prove a hang."


def _are_at(count: int, places: tuple[Place, ...]) -> str:
    return f"{'is' if count == 1 else 'are'} at {', '.join(map(str, places[:3]))}"


def _barrier_short(short: facts.BarrierShort) -> str:
    waiting = f"{short.waiting:,} of {short.block_size:,} threads of block {short.block} wait at {short.place}"
    absent = f"{short.absent:,}"
    if short.waiting + short.absent == short.block_size:
        absent = f"the other {absent}"
    fate = _are_at(short.absent, short.elsewhere)
    return f"{waiting}; {absent} {fate}"


def _collective_short(short: facts.CollectiveShort) -> str:
    names = f"names {counted(short.named.bit_count(), 'lane')}, and {short.present.bit_count()} are there"
    fate = _are_at(short.absent.bit_count(), short.elsewhere)
    return f"The mask of the warp collective at {short.place} {names}; {numbered('lane', bits(short.absent))} {fate}"


def _do(warps: tuple[int, ...], verb: str) -> str:
    """Makes a verb agree with its warps: `warp 0 waits`, or `warps 1-3 wait`."""
    return f"{numbered('warp', warps)} {verb}{'s' if len(warps) == 1 else ''}"


def _where_they_wait(roles: tuple[Role, ...]) -> str:
    first, *others = roles[:3]
    return ", ".join(
        [
            f"{_do(first.warps, 'wait')} at {first.place}",
            *(f"{numbered('warp', role.warps)} at {role.place}" for role in others),
        ]
    )


def _all_waiting(idle: facts.AllWaiting) -> str:
    first_block = f"in block {idle.roles[0].blocks[0]}, {_where_they_wait(idle.roles)}"
    return f"Every thread of {short_name(idle.kernel)} waits: {first_block}"


def _who_releases(role: Role) -> str:
    assert role.wait
    if role.wait.kind in (WaitKind.BARRIER, WaitKind.WARP_COLLECTIVE, WaitKind.RECONVERGENCE):
        absent = [f"{numbered('warp', releaser.warps)} at {releaser.place}" for releaser in role.releasers]
        return f", which also needs threads of {' and '.join(absent)}" if absent else ""
    signals = [f"{_do(releaser.warps, 'signal')} at {releaser.place}" for releaser in role.releasers]
    if signals:
        return f", which {' and '.join(signals)}"
    if ExternalReleaser.UNREAD_CODE in role.external or role.wait.kind in (WaitKind.CLUSTER_BARRIER, WaitKind.LOCK):
        return ""
    if role.wait.kind is WaitKind.NAMED_BARRIER:
        return ", and no other warp can still come to it"
    return ", which no other warp of the block can still signal"


def _role_waits(waits: facts.RoleWaits) -> str:
    role = waits.role
    assert role.wait
    who = _do(role.warps, "wait").capitalize()
    if role.threads % LANES:
        verb = "waits" if role.threads == 1 else "wait"
        who = f"{counted(role.threads, 'thread')} of {numbered('warp', role.warps)} {verb}"
    return f"{who} for {wait_object(role.wait)} at {role.place}{_who_releases(role)}."


def _mbarrier_counts(counts: facts.MbarrierCounts) -> str:
    word = counts.word
    lacks = [f"{word.pending:,} of {counted(word.expected, 'arrival')}"] if word.pending else []
    if word.bytes_due:
        lacks.append(f"{counted(word.bytes_due, 'byte')} of copies")
    name = wait_object(counts.wait._replace(parity=None))
    return f"Unverified: {name} seems to lack {' and '.join(lacks) or 'nothing'}."


def _one_look(look: facts.OneLookCannotTell) -> str:
    ways = [
        EXTERNAL[kind] for kind in look.external if kind not in (ExternalReleaser.ITSELF, ExternalReleaser.UNREAD_CODE)
    ]
    hope = f"This may yet be ended by {', or by '.join(ways)}" if ways else "One of these waits may have just ended"
    return f"{hope}, so one snapshot cannot tell whether it is a hang."


def _test_unchanged(test: facts.TestUnchanged) -> str:
    def held(name: str, bits: int) -> str:
        special = {0x7F800000: " (inf, as a float)", 0xFF800000: " (-inf, as a float)"}.get(bits, "")
        return f"{name} = {bits:#x}{' (NaN, as a float)' if bits == 0x7FFFFFFF else special}"

    registers = ", ".join(held(*register) for register in test.registers[:6])
    return f"The threads are at work, but in {test.seconds:.1f} s nothing that its test reads has changed: {registers}."


def _moved(moved: facts.Moved) -> str:
    since = f"Since a snapshot {moved.seconds:.1f} s earlier"
    if not moved.finished and not moved.changed:
        return f"{since}, no thread has left its place, but that does not show that none has done any work."
    finished = f"{moved.finished:,} of its {counted(moved.blocks, 'block')} finished"
    return f"{since}, {finished}, and threads moved in {moved.changed:,}."


def _mask_row(label: str, mask: int) -> str:
    cells = "".join("■" if mask >> lane & 1 else "·" for lane in range(LANES))
    return f"{label:<7}{' '.join(cells[first : first + 8] for first in range(0, LANES, 8))}  {mask:#010x}"


def _in_loop_twice(loop: facts.InLoopTwice) -> str:
    who = f": {thread_sets(loop.who)}" if loop.who else ""
    return f"In this loop in two samples, {loop.seconds:.1f} s of running apart{who}."


def _no_exception(calm: facts.NoException) -> str:
    running = ", ".join(f"{short_name(kernel.name)}{kernel.launch}" for kernel in calm.running[:3])
    return f"The dump holds no exception. The GPU was running {running or 'no kernel'}"


def _cluster_waits(waits: facts.ClusterWaits) -> str:
    role = waits.role
    blocks = spanned("block", role.blocks, role.kernel.grid)
    return f"In {blocks}, {_do(role.warps, 'wait')} for the cluster's barrier at {role.place}."


def _earliest(first: facts.EarliestError) -> str:
    among = " outside a collective" if first.outside_collectives else ""
    return f"This is likely the first cause: of {counted(first.dumps, 'dump')}, it is the earliest error{among}."


says(facts.BarrierShort, _barrier_short)
says(facts.CollectiveShort, _collective_short)
says(facts.NoPathToBarrier, lambda _: "No path in the code leads from there to this barrier.")
says(facts.NoPathToCollective, lambda _: "No path in the code leads from there to a collective.")
says(facts.SameInBlocks, lambda same: f"The same holds in {spanned('block', same.blocks, same.grid)}.")
says(facts.SameInWarps, lambda same: f"Seen in {counted(same.warps, 'warp')}, the first in block {same.first_block}.")
says(facts.BarrierCannotOpen, lambda _: f"The barrier cannot open unless those threads exit. {_ONE_MOMENT}")
says(facts.CollectiveUndefined, lambda _: f"The result is undefined, and the warp may wait for ever. {_ONE_MOMENT}")
says(facts.Deadlocked, lambda dead: f"Deadlock in block {dead.block}: {_where_they_wait(dead.roles)}")
says(facts.AllWaiting, _all_waiting)
says(facts.RoleWaits, _role_waits)
says(facts.WarpsExited, lambda gone: f"{numbered('Warp', gone.warps)} of the block exited.")
says(facts.MbarrierCounts, _mbarrier_counts)
says(
    facts.OneLookAtMbarriers,
    lambda _: "One snapshot cannot rule out a copy in flight, or a phase that has just ended. A second one can.",
)
says(facts.OneLookCannotTell, _one_look)
says(facts.NothingMoved, lambda still: f"No thread has got any further since a snapshot {still.seconds:.1f} s earlier.")
says(facts.Moved, _moved)
says(
    facts.LeftTheBarrier,
    lambda _: "The absent lanes have left that code, as by a break or a continue, and wait for the rest of their warp.",
)
says(
    facts.EndlessLoop,
    lambda loop: f"The loop at {loop.place} does not end, in {counted(loop.threads, 'thread')} of block {loop.block}",
)
says(facts.TestUnchanged, _test_unchanged)
says(
    facts.OnlyRegistersEndIt, lambda _: "The test reads no flag, atomic or clock, so nothing outside can end the loop."
)
says(facts.LoopCannotEnd, lambda _: "Each iteration leaves those values as they were.")
advises(facts.BoundTheLoop, always("Find why the values in the loop's test stop changing, and limit its iterations."))
advises(
    facts.StayForTheBarrier,
    always("Keep every thread in the loop until it has passed __syncthreads(): skip only the work, with an `if`."),
)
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
says(
    facts.InCollective,
    lambda inside: f"No exception: the GPU was in the collective {inside.routine or short_name(inside.kernel)}",
)
says(facts.ClusterWaits, _cluster_waits)
says(facts.WaitsForAnotherRank, lambda _: "It was probably only waiting for another rank.")
says(facts.EarliestError, _earliest)
says(facts.CollectiveLostItsPeer, lambda _: "A collective often faults only because a peer has died.")

shows(
    facts.LaneMasks,
    lambda masks: TextBlock("Lanes", (_mask_row("mask", masks.named), _mask_row("active", masks.present))),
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
advises(facts.MatchTheCount, always("Give the barrier the count of the threads that come to it, in whole warps."))
advises(
    facts.MatchTheArrivals,
    always("Check each mbarrier's count, its expected bytes, its parity, and that both sides run as many iterations."),
)
advises(facts.BreakTheCycle, always("Reorder the code, so that one of these signals comes before its warp's own wait."))
advises(
    facts.LookAgain,
    by_face(
        "Continue with c, and interrupt it again in a second.",
        "Add a second `interrupt`.",
        "Take a second dump of the same process, and explain both together.",
    ),
)
