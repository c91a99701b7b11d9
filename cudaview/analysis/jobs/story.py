"""One story from all that is known of a job: the first cause, and then those that wait for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.jobs import SUBJECT, collectives, gpus, ras, stacks, watched
from cudaview.analysis.jobs.host_waits import leads
from cudaview.analysis.jobs.pace import Judgement, Pace, judged
from cudaview.analysis.jobs.rules import name_of, straggler, who
from cudaview.model.claims import likely, seen
from cudaview.model.facts import hosts as facts
from cudaview.model.facts.logs import Followed, Rule
from cudaview.model.findings import Finding, Severity, errors, worst_first
from cudaview.model.hosts import HostProcess, Part

_BLAMING = ("straggler", "collective-mismatch")
_WAITS = ("collective-timeout", "waiting-in-collective")
_SYMPTOMS = (
    "collective-timeout",
    "collective-mismatch",
    "peer-lost",
    "watchdog-timeout",
)  # as a log has them, which knows less than the records


def told(findings: Sequence[Finding], processes: Sequence[HostProcess]) -> tuple[Finding, ...]:
    """Adds what the processes' stacks and records say to the findings of dumps, logs and GPUs."""
    sampled = [process for process in processes if process.sampled]
    job = judged(sampled)
    verdict = _verdict(processes, sampled, job)
    rest = [*stacks.unread(sampled), *filter(None, [stacks.overview(sampled)])]
    if not verdict or (verdict.severity is Severity.NOTE and findings and (errors(findings) or not job)):
        return worst_first([*_cause_first(findings), *rest])
    if verdict.id not in _BLAMING:
        endings = [finding for finding in findings if _only_ends(verdict, finding)]
        return worst_first(
            [*_cause_first([each for each in findings if each not in endings]), verdict, *endings, *rest]
        )
    blamed = set(verdict.ranks)
    named = verdict.what.who if isinstance(verdict.what, facts.HoldsUp) else facts.Who(verdict.ranks)
    hosts = {each.host for each in processes if who([name_of(each)]).is_in(named)}
    verdict = replace(verdict, hosts=tuple(sorted(hosts - {""})))
    places = stacks.places(pair for pair in leads(sampled) if pair[0].rank in blamed and not verdict.time)
    if places:
        verdict = (
            verdict
            if verdict.place.line or verdict.id != "straggler"
            else replace(verdict, place=places[0].frame.place)
        )
        advice = tuple(advice for advice in verdict.advice if not _says_to_take_stacks(advice))
        verdict = replace(verdict, claims=(*map(seen, places), *verdict.claims), advice=advice)
    return worst_first([*_around(verdict, findings), *rest])


def _only_ends(verdict: Finding, finding: Finding) -> bool:
    """Tells whether a finding is only of how a job came to its end that had been seen to stand still."""
    return bool(verdict.time) and finding.id in ("process-ended", "peer-lost")


def _cause_first(findings: Sequence[Finding]) -> list[Finding]:
    # A time-out is only a symptom, if another rank has failed for a reason of its own.
    waits = [finding for finding in findings if finding.id in _WAITS]
    cause = next((finding for finding in errors(findings) if finding.ranks and finding.id not in _WAITS), None)
    if not (cause and waits):
        return list(findings)
    waiting = {rank for finding in waits for rank in (*finding.ranks, *finding.waiting_ranks)} - set(cause.ranks)
    others = [finding for finding in findings if finding is not cause and finding.id not in _WAITS]
    return [replace(cause, waiting_ranks=tuple(sorted({*waiting, *cause.waiting_ranks}))), *others, *waits]


def _says_to_take_stacks(advice: object) -> bool:
    return isinstance(advice, facts.LookAtStraggler) and not advice.on_gpu


def _verdict(
    processes: Sequence[HostProcess], sampled: Sequence[HostProcess], pace: Judgement | None
) -> Finding | None:
    records = {process.rank: process.record for process in processes if process.record and process.rank is not None}
    job = collectives.Records(records)
    if mismatch := collectives.mismatch(job):
        return mismatch
    if pace and pace.pace is not Pace.STILL:  # then a record shows only who was behind at one moment
        return watched.while_it_moves(pace)
    of_records, otherwise = collectives.testimony(job), collectives.without_a_straggler(job) if records else None
    # Records know the groups. Where they show every member waiting, a rank that is elsewhere is not the cause.
    is_of_waiters = otherwise and otherwise.id in ("collective-mismatch", "collective-stalled")
    if is_of_waiters and not of_records.outside and not (pace and any(each.process.is_stopped for each in pace.ranks)):
        return otherwise
    of_stacks = watched.testimony(pace, sampled) if pace else stacks.testimony(sampled)
    ranks = [process for process in processes if process.part is Part.RANK]
    found = straggler([of_records, of_stacks, gpus.testimony(ranks), ras.testimony(processes, bool(pace))])
    return (
        found or (watched.stalled(pace, sampled) if pace and not is_of_waiters else otherwise) or watched.quiet(sampled)
    )


def about_the_job(findings: Sequence[Finding], is_held: bool) -> tuple[Finding, ...]:
    """Picks what to show beside each rank's own. One that the user holds keeps the others waiting, which is no news."""
    return tuple(
        found
        for found in findings
        if (not is_held if found.id == "straggler" else found.subject == SUBJECT or found.severity is Severity.ERROR)
    )


def _around(verdict: Finding, findings: Sequence[Finding]) -> list[Finding]:
    # A failure on a blamed rank is why it holds the others up, and time-outs only follow.
    causes, others = [], []
    for finding in findings:
        if finding.id == verdict.id == "straggler":  # from a saved report that has no evidence to draw it from
            continue
        if finding.id in _SYMPTOMS and verdict.severity is Severity.ERROR:
            rule = Rule.SAME_EVENT if finding.id == verdict.id else Rule.PEER_FAILED
            verdict = replace(verdict, claims=(*verdict.claims, likely(Followed(finding.what, rule, finding.count))))
        elif (
            finding.severity is Severity.ERROR
            and set(finding.ranks) & set(verdict.ranks)
            and not _only_ends(verdict, finding)
        ):
            waiting = tuple(sorted({*verdict.waiting_ranks} - {*finding.ranks}))
            causes.append(replace(finding, waiting_ranks=waiting))
        else:
            others.append(finding)
    later = [
        finding
        for finding in others
        if _only_ends(verdict, finding) or (finding.ranks and {*finding.ranks} <= {*verdict.waiting_ranks})
    ]
    return [*causes, *(finding for finding in others if finding not in later), verdict, *later]
