"""A snapshot is only ever published for the stop and the focus that are current."""

import asyncio

import pytest

from cudaview.errors import CommandError
from cudaview.model.target import Program
from cudaview.session.session import Motion
from tests.conftest import MOCK
from tests.rig.toolchain import DEMOS


@pytest.mark.parametrize("change", ["a breakpoint", "a failure"])
async def test_a_refresh_that_has_been_overtaken_publishes_nothing(open_session, change):
    session = await open_session(MOCK, Program(str(DEMOS / "gather.cu"), ["2"]))
    await session.move(Motion.RUN)
    stale, breakpoint = [], await session.breakpoints.add("gather.cu:9")
    await session.settled()

    def keep_if_stale(snapshot):
        if snapshot.breakpoints != session.latest.breakpoints or snapshot.phase != session.latest.phase:
            stale.append(snapshot)

    session.listen(keep_if_stale)
    read = session._reader.read

    async def overtaken(base, pick_frame, publish, quick_only):
        """cuda-gdb can announce a change at any time, even in the middle of a refresh."""
        session._reader.read = read
        if change == "a breakpoint":
            session._tracker.set_breakpoint(breakpoint.number, None)
        else:
            session._tracker.fail(session.conclusions[0])
        await read(base, pick_frame, publish, quick_only)
        done.set()

    session._reader.read, done = overtaken, asyncio.Event()
    await session.focus.to_hardware(lane=3)
    await done.wait()
    await session.settled()
    assert stale == []


async def test_a_run_in_the_middle_of_a_restart_is_refused(open_session):
    session = await open_session(MOCK, Program(str(DEMOS / "gather.cu"), ["2"]))
    await session.disconnect()
    with pytest.raises(CommandError, match="restarting"):
        await session.resume(Motion.RUN)
