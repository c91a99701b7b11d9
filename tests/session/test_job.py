"""What every face gets from a job: a diagnosis when one is due, a guard on a crash, and reads that move no focus."""

from dataclasses import replace

import pytest

from cudaview.api.opening import alone
from cudaview.errors import CommandError
from cudaview.model.gpu import Dim3
from cudaview.model.snapshot import MAIN_THREAD, Phase, Scope
from cudaview.model.stops import Reason
from cudaview.session.session import Motion
from tests.analysis.test_divergence import stopped_at


async def crashed(demo):
    job = alone(await demo("gather"))
    await job.open()
    await job.resume(Motion.RUN)
    assert (await job.next_stop()).reason is Reason.EXCEPTION
    return job


async def test_a_fault_is_diagnosed_unasked_and_its_finding_is_kept(demo):
    job = await crashed(demo)
    (fault,) = job.conclusions
    assert fault.lanes == (5,) and job.snapshot.groups

    async def accept(loss):
        return True

    job.accepts = accept
    assert await job.resume(Motion.CONTINUE)
    await job.session.settled()
    assert fault not in job.conclusions and job.history()[0] == fault


async def test_nothing_ends_a_crash_unless_somebody_accepts_that(demo):
    job, asked = await crashed(demo), []
    ways = (
        lambda: job.resume(Motion.CONTINUE),
        lambda: job.resume(Motion.NEXT),
        lambda: job.resume(Motion.RUN),
        lambda: job.execute("thread apply all cont"),
        lambda: job.execute("kill"),
        lambda: job.execute("detach"),
        job.may_restart,
    )
    for way in ways:
        with pytest.raises(CommandError, match="state will be lost"):
            await way()

    async def decline(loss):
        asked.append(loss)
        return False

    job.accepts = decline
    assert not any([await way() for way in ways]) and len(asked) == len(ways)
    assert job.session.latest.has_crashed and "96" in await job.execute("print threadIdx.x")


async def test_a_read_in_another_scope_moves_no_focus(demo):
    session = await stopped_at(demo, "gather.cu:11")
    other = await session.focus.to_thread(Dim3(1), Dim3(39))
    home = await session.focus.to_thread(Dim3(0), Dim3(7))
    before, values = await session.settled(), session.values
    assert await values.evaluate("i", Scope(other)) == "295"
    assert [held.value for held in (await values.in_lanes("i", Scope(other))).values()] == [*map(str, range(288, 320))]
    assert (await values.frames(MAIN_THREAD))[-1].function == "main"
    with pytest.raises(CommandError, match="no frame 9"):
        await values.evaluate("i", Scope(other, level=9))
    with pytest.raises(CommandError):
        await values.evaluate("i", Scope(replace(other, sm=other.sm + 50)))
    assert (session.latest.focus, session.latest.phase, await values.evaluate("i")) == (home, Phase.STOPPED, "7")
    assert session.snapshot is before
