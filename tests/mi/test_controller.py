"""The controller against scripted processes, for what cuda-gdb does only when something has gone wrong."""

import asyncio
import sys

import pytest

from cudaview.errors import CudaviewError, DebuggerGone
from cudaview.mi import events
from cudaview.mi.controller import Controller


async def answering(text, after=1, then="sys.stdin.read()"):
    """Reads `after` commands before it writes anything, which only a pipelining client gets past."""
    heard = []
    script = f"import sys\nfor _ in range({after}): input()\nsys.stdout.write({text}); sys.stdout.flush()\n{then}"
    return await Controller.start([sys.executable, "-c", script], None, heard.append), heard


async def test_commands_are_pipelined_and_text_goes_to_the_oldest():
    mi, _ = await answering(repr('~"a"\n~"b"\n1^done\r\n~"c"\n2^error,msg="no"\n3^done,x="1"\n'), after=3)
    first, second, third = await asyncio.gather(*(mi.send("-x") for _ in range(3)))
    assert (first.console, second.console, second.error, third.payload) == ("ab", "c", "no", {"x": "1"})
    await mi.close()


async def test_a_reply_that_never_comes_is_settled_by_the_next():
    mi, _ = await answering(repr("2^done\n"), after=2)
    assert [reply.kind for reply in await asyncio.gather(mi.send("-target-attach 1"), mi.send("-x"))] == ["done"] * 2
    await mi.close()


@pytest.mark.parametrize("reply", ["1^done,a=[\n", '1^done,a="never closed\n(gdb) \n'])
async def test_a_broken_reply_is_an_error_for_its_command_alone(reply):
    mi, _ = await answering(repr(reply + '2^done,"two\nlines"\n'), after=2)
    broken, whole = await asyncio.gather(mi.send("-x"), mi.send("-y"))
    assert "cannot be read" in broken.error
    assert whole.payload == {"text": "two\nlines"}
    await mi.close()


async def test_a_long_line():
    mi, _ = await answering("""'1^done,v="' + 'x' * 3_000_000 + '"\\n'""")
    assert len((await mi.call("-x"))["v"]) == 3_000_000
    await mi.close()


async def test_death_fails_waiting_and_later_commands():
    mi, heard = await answering(repr("1^done"), then="sys.exit('last words')")
    for _ in range(2):
        with pytest.raises(DebuggerGone):
            await mi.call("-fatal")
    assert heard == [events.Said("last words\n", is_log=True, command="-fatal"), events.Gone(1, "-fatal")]


async def test_close_ends_a_debugger_that_will_not_leave():
    mi, heard = await answering(repr("1^done\n"), then="import signal; signal.pause()")
    await mi.call("-x")
    await mi.close(grace=0)
    assert heard[-1].status == -9


async def test_a_debugger_that_cannot_start():
    with pytest.raises(CudaviewError, match="--gdb"):
        await Controller.start(["/no/such/gdb"], None, print)
