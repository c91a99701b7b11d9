"""A CUDA call that fails becomes a finding at the user's line, on real cuda-gdb with the mock driver."""

import pytest

from cudaview.analysis.failed_calls import failed_call_finding, is_probe
from cudaview.model.program import Place
from cudaview.model.stops import FailedCall, Reason
from cudaview.model.target import Program
from cudaview.report.words import summary
from cudaview.session.session import Motion
from tests.conftest import cuda_program


def failed_calls(session):
    found = [finding for finding in session.snapshot.findings if finding.id == "cuda-call-failed"]
    return [(summary(finding), finding.error, finding.count) for finding in found]


@pytest.mark.parametrize("flags", [("-g", "-G"), ("-g", "-O3", "-lineinfo")], ids=["debug", "optimised"])
async def test_each_failure_is_told_once_and_the_probes_are_not(flags, gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("failed_calls", *flags)))
    assert (await session.move(Motion.RUN)).exit_code == 0
    assert failed_calls(session) == [
        (
            "cudaLaunchKernel failed at failed_calls.cu:12: invalid configuration argument",
            "cudaErrorInvalidConfiguration",
            1,
        ),
        ("cudaMemcpy failed at failed_calls.cu:15: invalid argument", "cudaErrorInvalidValue", 3),
    ]


async def test_it_stops_in_the_users_frame_and_steps_on_from_there(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("failed_calls")))
    await session.breakpoints.stop_at_failed_calls(True)
    assert str(await session.move(Motion.RUN)) == "cudaLaunchKernel failed at failed_calls.cu:12"
    assert (session.snapshot.frame.function, session.snapshot.frame.line) == ("main", 12)
    assert (await session.move(Motion.NEXT)).place.line == 13


async def test_a_step_over_a_failed_call_is_still_one_step(gdb, open_session):
    session = await open_session(gdb, Program(cuda_program("failed_calls")))
    await session.breakpoints.add("failed_calls.cu:11")
    await session.move(Motion.RUN)
    stops = [await session.move(Motion.NEXT) for _ in range(4)]
    assert [(stop.reason, stop.place.line) for stop in stops] == [(Reason.STEP, line) for line in (12, 13, 14, 15)]
    assert (await session.move(Motion.UNTIL, "failed_calls.cu:16")).place.line == 16
    assert failed_calls(session)[-1][-1] == 3


DRIVER, OWN = Place(function="cuMemAlloc_v2", library="/lib/libcuda.so.1"), Place(function="f", file="a.cu", line=3)


def called_by(library, call="cudaMalloc"):
    return [DRIVER, Place(function=call, library="/lib/libcudart.so.13"), Place(function="g", library=library), OWN]


@pytest.mark.parametrize(
    ("call", "frames", "expected"),
    [
        (
            FailedCall("cudaMalloc", 2),
            called_by("/opt/lib/libc10_cuda.so"),
            True,
        ),  # it frees its cache, and tries again
        (FailedCall("cudaMalloc", 2), called_by("/home/me/ops.so"), False),
        (FailedCall("cudaLaunchKernel", 9), called_by("/opt/lib/libtorch_cuda.so", "cudaLaunchKernel"), False),
        (FailedCall("cudaDeviceEnablePeerAccess", 704), [DRIVER, OWN], True),
        (FailedCall("cuMemAlloc_v2", 2), called_by("/home/me/ops.so"), True),  # the runtime reports it next
        (FailedCall("cuMemAlloc_v2", 2), [DRIVER, OWN], False),
        (FailedCall("cudaFree", 4), [DRIVER, OWN], True),
    ],
)
def test_what_counts_as_a_probe(call, frames, expected):
    assert is_probe(call, frames) is expected


def test_a_call_that_only_passes_on_a_kernels_crash_is_not_the_guilty_line():
    finding = failed_call_finding(FailedCall("cudaMemcpy", 700), [DRIVER, OWN])
    assert (finding.place, finding.surfaced_at) == (Place(), OWN)
