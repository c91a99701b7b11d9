"""The rules that turn a log's records into findings, at their edges, on records that are written by hand."""

import pytest

from cudaview.analysis.logs import diagnose_run
from cudaview.analysis.logs.backend import backend_findings
from cudaview.model.facts import logs as facts
from cudaview.model.facts import sanitizer
from cudaview.model.logs import Log, Origin
from cudaview.model.logs.programs import Ending, ProcessEnded, ReportedError
from cudaview.model.logs.tools import (
    ApiFailure,
    BackendLog,
    BackendWait,
    Defect,
    NearestAllocation,
    SanitizerReport,
    XidIncident,
    XidLine,
)

GIB = 1 << 30


def findings_of(*records):
    log = Log()
    for at, record in enumerate(records):
        log.add(record, Origin(), at)
    return list(diagnose_run(log).findings)


def backend(loads=((0, 50), (51, 50)), seconds=100, errors=(), waits=()):
    return list(backend_findings(BackendLog(9, seconds, (("functions", loads),), waits, errors, "last")))


@pytest.mark.parametrize(
    ("loads", "seconds", "is_slow"),
    [
        (((0, 50), (51, 50)), 100, True),
        (((0, 50), (51, 49)), 100, False),
        (((10, 50), (60, 50)), 100, False),
        (((0, 50), (6, 50)), 6, True),
        (((0, 50), (5, 50)), 6, False),
    ],
)
def test_lazy_loading_is_blamed_for_many_functions_over_most_of_the_time(loads, seconds, is_slow):
    assert [found.id for found in backend(loads, seconds)] == ["lazy-loading" if is_slow else "backend-log"]


@pytest.mark.parametrize(
    ("times", "outlived", "later"),
    [
        ([10], (1, True), None),
        ([1, 11], (2, False), None),
        ([51], None, 0),
        ([50.9, 51, 52, 53], (1, False), 2),
        ([60, 61], None, 1),
    ],
)
def test_an_error_of_the_back_end_counts_only_if_no_work_follows(times, outlived, later):
    *error, last = backend(errors=tuple((time, f"at {time}") for time in times))
    assert last.fact(facts.BackendErrorsOutlived) == (outlived and facts.BackendErrorsOutlived(*outlived))
    assert [found.what.text for found in error] == [f"at {time}" for time in times if time >= 51][:1]
    assert [found.fact(facts.LaterBackendErrors) for found in error] == [
        (later and facts.LaterBackendErrors(later)) or None
    ] * len(error)


@pytest.mark.parametrize(("seconds", "told"), [((30, 20, 10), [30, 20]), ((5.1, 5), [5.1])])
def test_only_the_longest_waits_are_told(seconds, told):
    (found,) = backend(waits=tuple(BackendWait("x", 1, each) for each in seconds))
    assert [fact.wait.seconds for fact, _ in found.claims if isinstance(fact, facts.BackendWaited)] == told


def incident(*codes, reasons=()):
    return XidIncident("0000:01:00", tuple(XidLine(code, 1, reasons, None) for code in codes), None, "")


@pytest.mark.parametrize(
    ("codes", "error"),
    [
        ((8, 109), "cudaErrorLaunchTimeout"),
        ((13, 31), "cudaErrorIllegalAddress"),
        ((43,), "cudaErrorAssert"),
        ((48, 94, 95, 140, 171, 172), "cudaErrorECCUncorrectable"),
        ((74, 144, 145, 146, 147, 148, 149, 150, 155), "cudaErrorNvlinkUncorrectable"),
        ((48, 74, 94, 95, 137, 140, *range(144, 151), 155, 171, 172), "cudaErrorContained"),
    ],
)
def test_the_xids_that_a_programs_error_is_joined_to(codes, error):
    joined = [code for code in range(180) if len(findings_of(incident(code), ReportedError(error, ""))) == 1]
    assert joined == list(codes)


@pytest.mark.parametrize(
    ("codes", "causes"),
    [
        ((43, 31), [31]),
        ((154, 45, 79), [79]),
        ((31, 13), [31]),
        ((31, 109), [31]),
        ((137, 94), [137]),
        ((31, 94), [94, 31]),
        ((79, 31), [79]),
        ((119, 31), [119]),
        ((119, 79), [119, 79]),
        ((63, 31), [31, 63]),
    ],
)
def test_which_xid_of_a_burst_is_a_cause(codes, causes):
    assert [found.what.line.code for found in findings_of(incident(*codes))] == causes


@pytest.mark.parametrize(("codes", "severity"), [((145,), "warning"), ((145, 45), "error")])
def test_a_link_that_has_recovered_is_only_a_warning(codes, severity):
    (found,) = findings_of(incident(*codes, reasons=("Nonfatal",)))
    assert (found.severity.value, bool(found.advice)) == (severity, severity == "error")


def bad_read(address=1 << 40, side="before", size=2 * GIB, distance=1 << 20, space="global"):
    nearest = NearestAllocation(1 << 41, size, side, distance)
    return SanitizerReport(Defect.ACCESS, verb="read", space=space, size=4, address=address, nearest=nearest)


@pytest.mark.parametrize(
    ("change", "overflowed", "is_null"),
    [
        ({}, True, False),
        ({"distance": 32 * GIB}, True, False),
        ({"distance": 32 * GIB + 1}, False, False),
        ({"distance": (1 << 20) - 1}, False, False),
        ({"size": 2 * GIB - 1}, False, False),
        ({"side": "after"}, False, False),
        ({"side": "after", "address": 0xFFFF}, False, True),
        ({"side": "after", "address": 0x10000}, False, False),
        ({"side": "after", "address": 8, "space": "shared"}, False, False),
    ],
)
def test_what_the_sanitizers_address_suggests(change, overflowed, is_null):
    (found,) = findings_of(bad_read(**change))
    assert (bool(found.fact(sanitizer.IndexProbablyOverflowed)), bool(found.fact(sanitizer.NullPointer))) == (
        overflowed,
        is_null,
    )


@pytest.mark.parametrize(
    ("call", "is_earlier", "is_offered"),
    [("cudaMalloc", True, True), ("cudaMalloc", False, False), ("cudaMemcpy", True, False)],
)
def test_a_failed_allocation_may_explain_a_later_access(call, is_earlier, is_offered):
    records = [ApiFailure(call, 2, "cudaErrorMemoryAllocation", "", ()), bad_read()]
    found = next(one for one in findings_of(*records[:: 1 if is_earlier else -1]) if one.id == "invalid-read")
    assert bool(found.fact(sanitizer.CallFailedBefore)) is is_offered


def test_which_signals_are_crashes_of_the_host():
    def advice(number):
        return type(findings_of(ProcessEnded(Ending.SIGNAL, number))[0].advice[0]).__name__

    unusual = {number: advice(number) for number in range(1, 16) if advice(number) != "ExplainAllLogs"}
    asks = dict.fromkeys((1, 2, 15), "ActOnStop")
    assert unusual == {**dict.fromkeys((4, 7, 8, 11), "FindHostCrash"), 9: "CheckHostMemory", **asks}


@pytest.mark.parametrize(("count", "more"), [(8, ""), (9, "1 more report"), (11, "3 more reports")])
def test_only_so_many_consequences_are_listed(count, more):
    deaths = [ProcessEnded(Ending.SIGNAL, number) for number in range(12, 12 + count)]
    (found,) = findings_of(ReportedError("cudaErrorIllegalAddress", ""), *deaths)
    assert 1 + len(found.fact(facts.Followed).more) == 8
    assert found.fact(facts.MoreFollowed) == (facts.MoreFollowed(count - 8) if more else None)
