"""`cudaview mcp`, through the SDK's own client."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import jsonschema
import pytest

from cudaview.cli.main import main
from cudaview.recipes.conversation import STEPS
from tests.conftest import cuda_program, dump, missing
from tests.faces.processes import are_gone
from tests.rig.toolchain import DATA
from tests.terminal import descendants
from tests.values.conftest import at, rewound

ARGUMENTS = ["-m", "cudaview", "mcp"]


@pytest.fixture(autouse=True)
def sdk():
    if sys.version_info < (3, 11):
        missing("Python 3.11, for the SDK of MCP")


@contextlib.asynccontextmanager
async def agent(*options):
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=sys.executable, args=[*ARGUMENTS, *options], env=dict(os.environ))
    async with Client(stdio_client(server)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}

        async def call(name, /, fails=False, **arguments):
            if not fails:
                jsonschema.validate(arguments, tools[name].input_schema)
            result = await client.call_tool(name, arguments)
            assert result.is_error == fails and "A bug" not in result.content[0].text, result.content
            return result.content[0].text

        call.tools = tools
        yield call


async def test_the_tools_are_the_verbs_and_those_that_run_a_program_are_marked():
    async with agent() as call:
        assert call.tools.keys() >= {"explain", "snap", "origin", "open", "close", *STEPS} - {"echo"}
        marked = {name for name, tool in call.tools.items() if tool.annotations.destructive_hint}
        assert marked >= {"open", "close", "run", "continue", "next", "origin", "gdb", "rewind"}
        assert all(call.tools[name].annotations.read_only_hint for name in ("explain", "snap", "lanes", "locals"))
        assert not any(call.tools[name].annotations.read_only_hint for name in ("print", "memory", "dump", *marked))


async def test_a_kernel_is_debugged_in_one_session(newest_gdb):
    async with agent("--gdb", newest_gdb) as call:
        assert "Opened gather" in await call("open", program=cuda_program("gather"), args=[2])
        await call("break", at="gather.cu:12", **{"if": "blockIdx.x == 1 && threadIdx.x == 96"})
        assert "output: gathering 512 values" in await call("run")
        assert "i = 352" in await call("locals")
        short, whole = await call("lanes", expr="index"), await call("lanes", expr="index", full=True)
        assert "lane 5: index = 536870912" in short and "full: true" in short and "lane 31" in whole
        await call("delete", at="all")
        said = await call("continue")
        assert "Lane 5 reads table[536,870,912]" in said and len(said) < 1000
        assert "[warp-illegal-address]" not in await call("backtrace")
        assert "Threads by place" in await call("findings", full=True)
        assert "confirm: true" in await call("continue", fails=True)
        assert "wanted true" in await call("expect", that="1 == 2")
        assert "Killed" in await call("continue", confirm=True)


async def test_a_dump_is_explained_and_opened(newest_gdb):
    async with agent("--gdb", newest_gdb) as call:
        path = dump("fault")[0]
        short, whole = await call("explain", paths=[path]), await call("explain", paths=[path], full=True)
        assert "Warp Illegal Address at gather.cu:3" in short and len(short) < len(whole) / 3
        assert "[warp-illegal-address]" in await call("open", core=path)
        await call("focus", on="fault")
        assert "index = " in await call("print", expr="index")
        assert "error" in await call("explain", paths=str(DATA / "logs/memcheck.log"))


async def test_origin_opens_its_own_target(newest_gdb):
    async with agent("--gdb", newest_gdb) as call:
        said = await call("origin", target={"program": rewound().path}, kernel="total", array="out 1")
        assert f"A NaN is made at {at('scales')}" in said and "rewound.cu" in await call("back")


async def test_a_hang_is_interrupted_and_explained_and_snap_looks_at_a_process():
    async with agent() as call:
        await call("open", demo="divergent-barrier", args=[2])
        said = await call("run", timeout=0.1)
        assert "was interrupted" in said and "[divergent-barrier]" in said
        with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1) as process:
            process.stdout.readline()
            assert "job-stalled" in await call("snap", pids=[process.pid], seconds=1)
            process.communicate(b"\n")


async def test_bad_calls_get_errors_and_the_session_lives():
    async with agent() as call:
        assert "Call `open`" in await call("next", fails=True)
        await call("open", demo="illegal-address", args=[2])
        for name, arguments, message in [
            ("nxt", {}, "Did you mean `next`"),
            ("break", {}, "needs `at`"),
            ("next", {"times": "many"}, "whole number"),
            ("open", {"program": "a", "core": "b"}, "needs one of"),
            ("snap", {"pids": ["all"]}, "whole number"),
            ("origin", {"target": 3}, "keys of `open`"),
        ]:
            assert message in await call(name, fails=True, **arguments)
        assert "Warp Illegal Address" in await call("run")


@pytest.mark.parametrize("ending", ["close", signal.SIGTERM])
def test_a_malformed_line_is_answered_and_nothing_is_left_at_the_end(ending, newest_gdb):
    with subprocess.Popen([sys.executable, *ARGUMENTS, "--gdb", newest_gdb], stdin=-1, stdout=-1, text=True) as server:

        def send(method, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin, flush=True)
            return "id" in more and json.loads(server.stdout.readline())

        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
        assert "cudaview explain" in send("initialize", id=1, params=hello)["result"]["instructions"]
        send("notifications/initialized")
        assert "error" in send(7, id=2)
        send("tools/call", id=3, params={"name": "open", "arguments": {"program": "/bin/sleep", "args": [600]}})
        send("tools/call", id=4, params={"name": "run", "arguments": {"timeout": 0.2}})
        started = descendants(server.pid)
        server.stdin.close() if ending == "close" else server.send_signal(ending)
        assert len(started) >= 2 and are_gone([*started, server.pid])


def test_the_skill_is_printed(capsys):
    assert main(["mcp", "--skill"]) == 0 and capsys.readouterr().out.startswith("---\nname: cudaview\n")
