"""Words for what watching a job for a while shows."""

from __future__ import annotations

from cudaview.model.facts import pace as facts
from cudaview.model.facts.hosts import Who
from cudaview.report.wording import advises, always, says
from cudaview.report.wording.hosts import frame_spot, names, subject
from cudaview.text import counted, duration_in_words, time_in_words


def _processes(count: int) -> str:
    return "its process" if count == 1 else f"its {count:,} processes"


def _spends(spends: facts.SpendsTime) -> str:
    spots = "; ".join(f"{share:.0%} at {frame_spot(frame)}" for frame, share in spends.spots)
    return f"{subject(spends.who, 'spends', 'spend')} its time so: {spots}."


def _not_seen(unseen: facts.NotSeen) -> str:
    who = subject(Who(unseen.ranks), "was", "were")
    return f"{who} not seen, of {unseen.world:,}. The cause may be there, on a node that has sent no report."


says(
    facts.JobMoves,
    lambda job: f"The job moves: {_processes(job.ranks)} made progress in {duration_in_words(job.seconds)}",
)
says(
    facts.JobIdles,
    lambda job: f"The job is idle: {_processes(job.ranks)} only waited for work, for {duration_in_words(job.seconds)}",
)
says(facts.JobStalled, lambda job: f"Nothing in the job moved for {duration_in_words(job.seconds)}")
says(facts.KeepsWaiting, lambda slow: f"{subject(slow.who, 'keeps', 'keep')} {counted(slow.others, 'other')} waiting")
says(facts.SpendsTime, _spends)
says(
    facts.OthersLose,
    lambda lose: f"The others lost {lose.share:.0%} of the {duration_in_words(lose.seconds)} that were watched.",
)
says(
    facts.NeverLetOn,
    lambda held: (
        f"The others waited for all of {duration_in_words(held.seconds)}. "
        "It is at a long task, or in a loop that never ends."
    ),
)
says(
    facts.NothingMoved,
    lambda still: (
        f"Nothing moved for the {duration_in_words(still.seconds)} that were watched, "
        f"from {time_in_words(str(still.since))}."
    ),
)
says(facts.WaitsForWorker, lambda wait: f"{subject(wait.rank, 'waits', 'wait')} for its worker, {names(wait.worker)}.")
says(facts.HasGone, lambda gone: f"{subject(gone.who, 'has', 'have')} ended, or never started.")
says(facts.IsStopped, lambda stopped: f"{subject(stopped.who, 'is', 'are')} stopped, by a signal or a debugger.")
says(facts.Computes, lambda busy: f"{subject(busy.who, 'keeps', 'keep')} a core busy there.")
says(facts.NotSeen, _not_seen)
says(facts.WaitInDifferentCalls, lambda _: "The ranks wait in different calls, so they may be waiting for each other.")
says(
    facts.KernelShowsNothing, lambda _: "No rank woke or used a CPU. Without stacks, nothing tells who waits for whom."
)
says(facts.EndedForStalling, lambda _: "cudaview then ended the job, as --stall asks.")
advises(facts.WatchLonger, always("To tell which, watch for longer than that task should take: cudaview snap --for 5m"))
advises(facts.EvenOutWork, always("Compare that rank's input, storage and CPU with those of the others."))
advises(
    facts.ReadItsLog,
    always("Read the end of its log. A rank that exits with status 0 is not reported by its launcher."),
)
advises(facts.ContinueIt, lambda stopped, face: f"To let it go on: kill -CONT {stopped.pid}")
advises(facts.SeeWhatItAwaits, always("See what that line waits for: a file, a lock, the network or another process."))
advises(
    facts.LookBeyondHosts,
    always("Every rank waits, so a kernel hangs, the network has stalled, or they are in different groups."),
)
