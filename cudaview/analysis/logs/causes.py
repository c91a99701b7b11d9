"""Puts causes before their consequences. One event is folded under another only by a rule in this file."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from msgspec import structs

from cudaview.analysis.logs.events import LAUNCH_FAILURE, Event, EventRole, error_class
from cudaview.catalogue.cuda_errors import ErrorClass
from cudaview.model.claims import Claim, likely
from cudaview.model.facts.collective_logs import BarrierMissed, NcclWarned
from cudaview.model.facts.cuda_errors import CheckedAt, ErrorReported, OnlyAWarning, Surfaced, WasLaunching
from cudaview.model.facts.endings import Ended, GaveUp, KilledFromOutside
from cudaview.model.facts.logs import Followed, MoreFollowed, Rule
from cudaview.model.facts.sanitizer import CallFailed
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Origin, Trail
from cudaview.model.logs.programs import Ending, FailureKind
from cudaview.model.outcomes import Action

_REPORTS = (EventRole.ERROR, EventRole.FAILED_CALL)
_MOST_FOLLOWED = 8
_MOST_CAUSES = 50  # that each rule tries, so that a log with hundreds of different errors stays quick


def folded(events: list[Event]) -> list[Event]:
    """Gives the events that no other explains, with the likeliest cause first."""
    events = sorted(events, key=_importance)
    rules = (
        _stopped_from_outside,
        _builds,
        _after_a_kernel_died,
        _after_a_sticky_error,
        _spoiled_captures,
        _last_errors,
        _nccl_statuses,
        _chained,
        _aborts,
        _peers,
        _teardown,
        _same_deaths,
    )
    for rule in rules:
        rule(events)
        events = [event for event in events if event.trail.first]
    return sorted(events, key=_importance)


def _importance(event: Event) -> tuple[int, int, bool, int]:
    names_no_rank = event.role is EventRole.WAITING and not event.finding.waiting_ranks
    return event.finding.severity.rank, event.role, names_no_rank, event.trail.start


def finished(event: Event) -> Finding:
    finding, trail = event.finding, event.trail
    with_ranks = {(each.what, each.rule) for each in event.followed if each.ranks}
    distinct = [
        each for each in dict.fromkeys(event.followed) if each.ranks or (each.what, each.rule) not in with_ranks
    ]
    teardown = [each for each in distinct[:_MOST_FOLLOWED] if each.rule is Rule.TEARDOWN]
    followed = [likely(each) for each in distinct[:_MOST_FOLLOWED] if each not in teardown]
    if teardown:
        followed.append(likely(structs.replace(teardown[-1], more=tuple(teardown[-2::-1]))))
    if len(distinct) > _MOST_FOLLOWED:
        followed.append(likely(MoreFollowed(len(distinct) - _MOST_FOLLOWED)))
    is_bug = event.role is EventRole.KERNEL and event.is_error and not event.is_xid
    return replace(
        finding,
        claims=(*finding.claims, *followed),
        count=trail.count if event.is_counted else 1,
        ranks=finding.ranks or trail.ranks,
        hosts=finding.hosts or trail.hosts,
        time=str(trail.times[0]) if trail.times else "",
        action=finding.action or (Action.FIX_CODE if is_bug else None),
        inputs=tuple(dict.fromkeys((*trail.logs, *finding.inputs))),
    )


def _fold(cause: Event, effect: Event, rule: Rule, origins: Collection[Origin]) -> None:
    """Moves the effect under its cause, for the processes to which the rule applies. The others keep their finding."""
    if not origins or not cause.trail.first or cause is effect:
        return
    folded = effect.trail.only(origins)
    effect.trail = effect.trail.only(effect.trail.first.keys() - folded.first.keys())
    ours, theirs = cause.finding, effect.finding
    own_ranks = ours.ranks or cause.trail.ranks
    times = folded.count if effect.is_counted else 1
    cause.followed.append(Followed(theirs.what, rule, times, () if folded.ranks == own_ranks else folded.ranks))
    if not effect.trail.first:
        cause.followed += effect.followed
    ours = replace(ours, inputs=(*ours.inputs, *folded.logs))
    if theirs.severity.rank < ours.severity.rank:
        claims = tuple(claim for claim in ours.claims if not isinstance(claim.fact, OnlyAWarning))
        ours = replace(ours, severity=theirs.severity, claims=claims)
    if not cause.trail.hosts:
        hosts = {origin.host for origin in folded.first if origin.rank in own_ranks}
        ours = replace(ours, hosts=tuple(sorted({*ours.hosts, *hosts.intersection(folded.hosts)})))
    if rule is Rule.PEER_FAILED:
        waiting = {*ours.waiting_ranks, *folded.ranks} - set(own_ranks)
        ours = replace(ours, waiting_ranks=tuple(sorted(waiting)))
    elif rule is not Rule.TEARDOWN:
        ours = replace(ours, waiting_ranks=ours.waiting_ranks or theirs.waiting_ranks)
        ours = _with_details_of(theirs, ours, is_late=bool(cause.raises) or error_class(ours.error) is ErrorClass.FAULT)
        if not cause.trail.ranks:  # an assert has no prefix, but the traceback that follows it has
            ours = replace(ours, ranks=tuple(sorted({*ours.ranks, *folded.ranks})))
    cause.finding = ours


def _with_details_of(effect: Finding, cause: Finding, is_late: bool) -> Finding:
    """Gives a cause what only its consequence knows: the error's name, and where in the host's code it came."""
    cause = replace(cause, error=cause.error or effect.error)
    if cause.surfaced_at or not effect.surfaced_at:
        return cause
    claims = []
    for fact, sure in effect.claims:
        if isinstance(fact, Surfaced):
            claims.append(Claim(Surfaced(fact.place, fact.inside, fact.is_late or is_late), sure))
        elif isinstance(fact, CheckedAt) or (isinstance(fact, WasLaunching) and not cause.kernel):
            claims.append(Claim(fact, sure))
    return replace(cause, claims=(*cause.claims, *claims), surfaced_at=effect.surfaced_at)


def _may_be_same_process(ours: Origin, theirs: Origin) -> bool:
    if ours.rank is not None and theirs.rank is not None:
        return ours.rank == theirs.rank
    if ours.rank is None and theirs.rank is None and ours.process and theirs.process:
        return ours.process == theirs.process
    return True  # the driver and NCCL print without the prefix that Python adds


def _matching(effect: Trail, cause: Trail, holds: Callable[[Origin, Origin], bool]) -> list[Origin]:
    """Gives the processes of the effect for which something holds with one of the cause's."""
    by_rank = {origin.rank: origin for origin in cause.first}
    few = list(cause.first)[:_MOST_CAUSES]
    return [
        origin
        for origin in effect.first
        if any(holds(origin, other) for other in (by_rank.get(origin.rank), *few) if other is not None)
    ]


def _in_process_of(cause: Event, effect: Event) -> list[Origin]:
    return _matching(effect.trail, cause.trail, _may_be_same_process)


def _beside(cause: Event, effect: Event) -> list[Origin]:
    """Asks for more than `_in_process_of`: two files with no ranks may well be of different runs."""

    def holds(origin: Origin, other: Origin) -> bool:
        is_same_rank = origin.rank is not None and origin.rank == other.rank
        return is_same_rank or (origin.log == other.log and _may_be_same_process(origin, other))

    return _matching(effect.trail, cause.trail, holds)


def _later_in_process_of(cause: Event, effect: Event) -> list[Origin]:
    def holds(origin: Origin, other: Origin) -> bool:
        is_later = origin.log == other.log and cause.trail.first[other] <= effect.trail.first[origin]
        return is_later and _may_be_same_process(origin, other)

    return _matching(effect.trail, cause.trail, holds)


def _is_vague(name: str) -> bool:
    """Tells whether an error says only that something else has failed."""
    is_of_library = error_class(name) is ErrorClass.MEMORY and not name.startswith("cudaError")
    return name == LAUNCH_FAILURE or error_class(name) is ErrorClass.UNCLEAR or is_of_library


def _stopped_from_outside(events: list[Event]) -> None:
    """What a job prints once it has been told to stop follows from that, unless it had failed already."""
    stops = sorted((event for event in events if event.stop), key=lambda event: event.stop.value if event.stop else 0)
    if not stops:
        return
    begun: dict[str, int] = {}
    for origin, at in (each for stop in stops for each in stop.trail.first.items()):
        begun[origin.log] = min(at, begun.get(origin.log, at))

    def is_effect(event: Event) -> bool:
        if event.role < EventRole.ERROR or _ending(event) is Ending.HOST_MEMORY:
            return False
        is_lost = event.role in (EventRole.WAITING, EventRole.TEARDOWN)
        later = (
            at >= begun[origin.log] if origin.log in begun else is_lost for origin, at in event.trail.first.items()
        )
        return all(later) or _ending(event) is Ending.STOPS_THE_REST

    failures = [event for event in events if event.is_error and event.role is not EventRole.OTHER]
    if not all(is_effect(event) for event in failures if not event.is_of_kernel):
        for stop in stops:
            stop.stop = None
            stop.finding = replace(stop.finding, claims=(), advice=(), action=None)
        return
    cause = stops[0]
    for effect in sorted(filter(is_effect, failures), key=lambda event: -event.trail.start):
        _fold(cause, effect, Rule.TEARDOWN, list(effect.trail.first))
    cause.role = EventRole.DEATH
    if stops[-1].stop is Ending.SHUTS_DOWN and cause.stop in (
        Ending.TOLD_TO_STOP,
        Ending.INTERRUPTED,
        Ending.SHUTS_DOWN,
    ):
        cause.followed = [each for each in cause.followed if each.what != stops[-1].finding.what]
        signal = [] if cause is stops[-1] else [Followed(cause.finding.what, Rule.SAME_EVENT)]
        cause.finding = Finding("server-shut-down", Severity.NOTE, stops[-1].finding.what)
        cause.stop, cause.followed = Ending.SHUTS_DOWN, [*signal, *cause.followed]


def _ending(event: Event) -> Ending | None:
    ended = event.finding.fact(Ended)
    return ended.ended.ending if ended else None


def _gave_up(event: Event) -> FailureKind | None:
    failure = event.finding.fact(GaveUp)
    return failure.kind if failure else None


def _builds(events: list[Event]) -> None:
    """The exceptions of a build's driver only pass on the compiler's error, whichever was printed first."""
    for build in (event for event in events if _gave_up(event) is FailureKind.BUILD):
        for effect in (event for event in events if event.passes_on_build):
            _fold(build, effect, Rule.PASSED_ON, list(effect.trail.first))


def _aborts(events: list[Event]) -> None:
    """A check that fails, or a C++ exception, right after an error of the same process is how that process gives up."""
    causes = [event for event in events if event.role in (EventRole.KERNEL, EventRole.ERROR, EventRole.WAITING)]
    for effect in (event for event in events if _gave_up(event) in (FailureKind.CHECK, FailureKind.UNCAUGHT)):
        for cause in causes[:_MOST_CAUSES]:
            if cause.is_error and not cause.is_xid:
                _fold(cause, effect, Rule.TEARDOWN, _later_in_process_of(cause, effect))


def _same_deaths(events: list[Event]) -> None:
    """The kernel, the scheduler and the launcher each report a process that was killed or crashed."""
    deaths = [
        (event, ended.ended)
        for event in events
        if event.role is EventRole.DEATH and (ended := event.finding.fact(Ended))
    ]
    for cause, ours in deaths[:_MOST_CAUSES]:
        for effect, theirs in deaths:
            is_kill = ours.ending is Ending.HOST_MEMORY and (
                effect.finding.fact(KilledFromOutside) or theirs.ending is ours.ending
            )
            is_crash = ours.is_of_kernel and (ours.ending, ours.number) == (theirs.ending, theirs.number)
            if (is_kill or is_crash) and not theirs.is_of_kernel:
                _fold(cause, effect, Rule.SAME_EVENT, list(effect.trail.first))


def _after_a_kernel_died(events: list[Event]) -> None:
    """An exception on the GPU and the error that names it are one event, whichever was printed first.

    An error that names no cause follows from an exception only if it comes later in the same process.
    """
    deaths = [event for event in events if event.raises and event.role not in _REPORTS][:_MOST_CAUSES]
    # What a tool saw in the process itself is surer than an Xid, and of several Xids the last is the likeliest.
    deaths.sort(key=lambda event: (event.is_xid, -event.trail.start if event.is_xid else 0))
    for effect in (event for event in events if event.role in _REPORTS and event.finding.error):
        for cause in deaths:
            if effect.finding.error in cause.raises and (cause.is_xid or not _is_vague(effect.finding.error)):
                _fold(
                    cause, effect, Rule.SAME_EVENT if cause.is_xid else Rule.AFTER_FAULT, _in_process_of(cause, effect)
                )
        for cause in deaths:
            if _is_vague(effect.finding.error) and not cause.is_xid:
                _fold(cause, effect, Rule.AFTER_FAULT, _later_in_process_of(cause, effect))


def _after_a_sticky_error(events: list[Event]) -> None:
    """A library's vague status passes on the crash or the hardware's fault that its process reports too."""
    reports = [event for event in events if event.role in _REPORTS and event.finding.error]
    sticky = [event for event in reports if error_class(event.finding.error) in (ErrorClass.FAULT, ErrorClass.HARDWARE)]
    for effect in reports:
        if _is_vague(effect.finding.error) and effect not in sticky:
            for cause in sticky[:_MOST_CAUSES]:
                _fold(cause, effect, Rule.PASSED_ON, _beside(cause, effect))
        elif effect.finding.error == "cudaErrorDevicesUnavailable":  # a process cannot set the GPU up again
            for cause in sticky[:_MOST_CAUSES]:
                _fold(cause, effect, Rule.AFTER_FAULT, _later_in_process_of(cause, effect))


def _spoiled_captures(events: list[Event]) -> None:
    # Any error while a graph is captured makes the end of the capture fail too.
    errors = [event for event in events if event.role in (EventRole.ERROR, EventRole.EXCEPTION)]
    for effect in errors:
        if effect.finding.error == "cudaErrorStreamCaptureInvalidated":
            for cause in errors[:_MOST_CAUSES]:
                _fold(cause, effect, Rule.PASSED_ON, _later_in_process_of(cause, effect))


def _last_errors(events: list[Event]) -> None:
    """The error of a call that the sanitizer saw fail comes again from cudaGetLastError, and from the program."""
    calls = [(event, failed) for event in events if (failed := event.finding.fact(CallFailed))]
    causes = [(event, failed) for event, failed in calls if not failed.call.endswith("LastError")][:_MOST_CAUSES]
    for effect, asked in calls:
        for cause, failed in causes:
            if asked.call.endswith("LastError") and failed.number == asked.number:
                _fold(cause, effect, Rule.LAST_ERROR, _later_in_process_of(cause, effect))
    for raised in [event for event in events if event.role is EventRole.ERROR and event.finding.error][:_MOST_CAUSES]:
        for call, _ in calls:
            if call.finding.error == raised.finding.error:
                # A bad argument belongs to its call, which only the sanitizer may have seen.
                said = raised.finding.fact(ErrorReported)
                is_of_call = call.is_error and said and not said.call and error_class(said.error) is ErrorClass.CALL
                cause, effect = (call, raised) if is_of_call else (raised, call)
                _fold(cause, effect, Rule.SAME_EVENT, _in_process_of(cause, effect))
                cause.role = EventRole.ERROR if not effect.trail.first else cause.role


def _nccl_statuses(events: list[Event]) -> None:
    # NCCL's status only says which sort of thing failed. Its warning, or the CUDA error in that, says what.
    for effect in events:
        if not (effect.finding.error.startswith("nccl") and effect.finding.fact(ErrorReported)):
            continue
        if effect.finding.error == "ncclUnhandledCudaError":
            causes = [event for event in events if event.is_in_nccl]
        else:
            causes = [
                event for event in events if event.finding.fact(NcclWarned) and event.role is not EventRole.TEARDOWN
            ]
        if effect.role is EventRole.WAITING:  # the rank that only lost its peer is not the one that warned of a fault
            causes = [event for event in causes if event.role is EventRole.WAITING]
        for cause in causes:
            _fold(cause, effect, Rule.PASSED_ON, _beside(cause, effect))


def _chained(events: list[Event]) -> None:
    """An exception that says nothing of the GPU belongs to the one that Python was handling when it was raised."""
    raised = [
        event
        for event in events
        if event.role in (EventRole.ERROR, EventRole.EXCEPTION, EventRole.WAITING, EventRole.KERNEL)
    ]
    for effect in sorted(events, key=lambda event: -event.trail.start):
        if effect.is_chained and effect.role in (EventRole.EXCEPTION, EventRole.TEARDOWN):
            earlier = [event for event in raised if event.trail.first and event.trail.start < effect.trail.start]
            for cause in sorted(earlier, key=lambda event: -event.trail.start)[:_MOST_CAUSES]:
                _fold(cause, effect, Rule.RAISED_FROM, _later_in_process_of(cause, effect))


def _peers(events: list[Event]) -> None:
    # Ranks time out, or lose their connections, after another has died.
    deaths = [event for event in events if _is_fatal(event)][:_MOST_CAUSES]
    for effect in (event for event in events if event.role is EventRole.WAITING):
        if cause := next((cause for cause in deaths if _leaves_waiting(cause, effect)), None):
            _fold(cause, effect, Rule.PEER_FAILED, list(effect.trail.first))


def _is_fatal(event: Event) -> bool:
    kills_kernel = bool(event.raises) and (not event.is_xid or bool(event.finding.error))
    is_failure = event.finding.severity is Severity.ERROR and event.role < EventRole.WAITING
    return is_failure and (event.ends_process or kills_kernel)


def _leaves_waiting(cause: Event, effect: Event) -> bool:
    dead, waiting = set(cause.finding.ranks or cause.trail.ranks), set(effect.trail.ranks)
    if dead and (dead <= waiting or (effect.finding.ranks and not dead & set(effect.finding.ranks))):
        return False  # it lived to wait too, or the time-outs point at another rank
    if cause.finding.fact(BarrierMissed):
        return True  # those that did come lose the rank that gives up, and may say so first
    if cause.is_xid:
        return bool(dead)  # the driver tells of it in its own time
    if cause.trail.logs == effect.trail.logs and len(cause.trail.logs) <= 1:
        return cause.role is EventRole.DEATH or cause.trail.start < effect.trail.start  # a launcher speaks last
    return bool(dead and waiting)  # separate files have no order, so only the ranks can tell


def _teardown(events: list[Event]) -> None:
    """What a launcher or a destructor says after a failure is not a failure of its own."""
    # An Xid may be another program's, unless this job's error has been joined to it.
    failures = [event for event in events if event.finding.error or not event.is_xid]
    failures = [event for event in failures if event.is_error and event.finding.id != "loss-not-finite"]
    for effect in (event for event in reversed(events) if event.role is EventRole.TEARDOWN):
        for cause in failures[:_MOST_CAUSES]:
            _fold(cause, effect, Rule.PASSED_ON if effect.comes_first else Rule.TEARDOWN, _ending_after(cause, effect))


def _ending_after(cause: Event, effect: Event) -> list[Origin]:
    def holds(origin: Origin, other: Origin) -> bool:
        if origin.log != other.log:  # the launcher's own file, beside those of its ranks
            return origin.rank is None and other.rank is not None
        is_out_of_order = cause.role is EventRole.DEATH or effect.comes_first
        return is_out_of_order or cause.trail.first[other] < effect.trail.first[origin]

    return [] if cause.role is EventRole.FAILED_CALL else _matching(effect.trail, cause.trail, holds)
