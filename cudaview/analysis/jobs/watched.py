"""The findings and the testimony of a job that was watched."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from cudaview.analysis.jobs import SUBJECT, stacks
from cudaview.analysis.jobs.host_waits import wait_of
from cudaview.analysis.jobs.pace import Judgement, Pace, Watched
from cudaview.analysis.jobs.rules import Testimony, name_of, who
from cudaview.model.claims import Claim, Sure, derived, likely, seen
from cudaview.model.facts import hosts, pace
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess, Part, Unread
from cudaview.model.program import Place
from cudaview.model.times import Stamp

_MOST_CLAIMS = 4
_BUSY = 0.5  # of a core


def _who(watched: Iterable[Watched]) -> hosts.Who:
    return who(name_of(each.process) for each in watched)


def _hosts(processes: Iterable[HostProcess]) -> tuple[str, ...]:
    return tuple(sorted({process.host for process in processes} - {""}))


def _since(job: Judgement) -> Stamp:
    return Stamp(max(each.process.watched_until for each in job.ranks) - job.seconds, has_zone=True)


def _waits(watched: Iterable[Watched]) -> list[Claim]:
    alike = defaultdict(list)
    for each in watched:
        if wait := wait_of(each.process, each.thread):
            alike[wait.name, stacks.own_line(each.thread.frames)].append(each)
    rarest_first = sorted(alike.items(), key=lambda pair: len(pair[1]))[:_MOST_CLAIMS]
    return [seen(hosts.InCollectiveCall(_who(same), *call)) for call, same in rarest_first]


def _place(job: Judgement) -> Place:
    if len({stacks.own_line(each.thread.frames) for each in job.suspects}) > 1 and job.pace is Pace.STILL:
        return Place()
    culprit = job.worker or job.suspects[0]
    spots = [frame for frame, _ in culprit.motion.spots] if job.pace is Pace.SLOW else []
    frame = spots[0] if spots else stacks.own_line(culprit.thread.frames)
    return frame.place if frame and not culprit.process.is_stopped else Place()


def _places(watched: Sequence[Watched]) -> list[Claim]:
    return list(map(seen, stacks.places((each.process, each.thread) for each in watched)))


def _of_worker(job: Judgement) -> list[Claim]:
    if not job.worker:
        return []
    return [likely(pace.WaitsForWorker(_who(job.suspects[:1]), _who([job.worker]))), *_places([job.worker])]


def while_it_moves(job: Judgement) -> Finding:
    if job.pace is Pace.IDLE:
        return Finding("job-idle", Severity.NOTE, pace.JobIdles(len(job.ranks), job.seconds), subject=SUBJECT)
    if job.pace is Pace.MOVING:
        return Finding("job-moving", Severity.NOTE, pace.JobMoves(len(job.ranks), job.seconds), subject=SUBJECT)
    rest = job.held or [each for each in job.ranks if each not in job.suspects]
    spends = [seen(pace.SpendsTime(_who([each]), each.motion.spots)) for each in job.suspects if each.motion.spots]
    loses = pace.NeverLetOn(job.seconds) if job.held else pace.OthersLose(job.lost, job.seconds)
    return Finding(
        "slow-rank",
        Severity.WARNING,
        pace.KeepsWaiting(_who(job.suspects), len(rest)),
        claims=(*spends[:_MOST_CLAIMS], *_of_worker(job), derived(loses), *_waits(rest)),
        advice=(pace.WatchLonger() if job.held else pace.EvenOutWork(),),
        sure=Sure.LIKELY,
        subject=SUBJECT,
        place=_place(job),
        ranks=_who(job.suspects).ranks,
        waiting_ranks=_who(rest).ranks,
        hosts=_hosts(each.process for each in job.suspects),
    )


def _gone(processes: Sequence[HostProcess]) -> list[HostProcess]:
    return [process for process in processes if process.unread is Unread.GONE and process.part is Part.RANK]


def testimony(job: Judgement, processes: Sequence[HostProcess]) -> Testimony:
    """Tells who stood still outside a wait, while the job stood still."""
    gone = _gone(processes) if job.held else []
    stopped = [each for each in job.suspects if each.process.is_stopped]
    busy = [each for each in job.suspects if each.motion.cpu > _BUSY]
    claims = [seen(pace.HasGone(who(map(name_of, gone))))] if gone else []
    claims += [seen(pace.IsStopped(_who(stopped), tuple(each.process.pid for each in stopped)))] if stopped else []
    claims += [*_places(job.suspects), *_of_worker(job), *([seen(pace.Computes(_who(busy)))] if busy else ())]
    advice = (
        pace.ReadItsLog() if gone else pace.ContinueIt(stopped[0].process.pid) if stopped else pace.SeeWhatItAwaits()
    )
    return Testimony(
        {name_of(each.process) for each in job.ranks if each.waits},
        outside={name_of(each.process) for each in job.suspects if not each.process.is_stopped},
        lagging=set(map(name_of, (*gone, *(each.process for each in stopped)))),
        claims=[*claims, *_waits(job.held), seen(pace.NothingMoved(job.seconds, _since(job)))],
        doubt=None,
        advice=(advice,),
        place=_place(job) if job.suspects and not gone else Place(),
        unnamed=len(job.held) or sum(each.rests for each in job.ranks),
        time=str(_since(job)),
    )


def stalled(job: Judgement, processes: Sequence[HostProcess]) -> Finding:
    """Says that nothing moved, where no rank stands apart."""
    ranks = [process for process in processes if process.part is Part.RANK]
    world = max((process.world or 0 for process in ranks), default=0)
    seen_ranks = {process.rank for process in ranks if process.threads}
    unseen = tuple(rank for rank in range(world) if rank not in seen_ranks) if None not in seen_ranks else ()
    claims = [*_waits(job.held), *_places([each for each in job.ranks if each not in job.held])]
    lines = {stacks.own_line(each.thread.frames) for each in job.ranks}
    if unseen:
        claims.append(derived(pace.NotSeen(unseen, world)))
    elif job.held and len(lines) > 1:
        claims.append(likely(pace.WaitInDifferentCalls()))
    line = next(iter(lines)) if len(lines) == 1 and not job.held else None
    advice = hosts.SnapEveryNode() if unseen else hosts.CallTheSame() if job.held and len(lines) > 1 else None
    return Finding(
        "job-stalled",
        Severity.ERROR,
        pace.JobStalled(job.seconds),
        claims=tuple(claims),
        advice=(advice or (pace.LookBeyondHosts() if job.held else pace.SeeWhatItAwaits()),),
        subject=SUBJECT,
        place=line.place if line else Place(),
        waiting_ranks=_who(job.held).ranks,
        hosts=_hosts(ranks),
        time=str(_since(job)),
    )


def quiet(processes: Sequence[HostProcess]) -> Finding | None:
    """Says that nothing moved, where there are only the kernel's counts."""
    if not (seconds := min((process.quiet_for for process in processes), default=0)):
        return None
    since = Stamp(max(process.watched_until for process in processes) - seconds, has_zone=True)
    claims, what = (seen(pace.KernelShowsNothing()),), pace.JobStalled(seconds)
    return Finding(
        "job-stalled", Severity.ERROR, what, claims, subject=SUBJECT, hosts=_hosts(processes), time=str(since)
    )
