"""`cudaview dap`, on real cuda-gdb and the mock driver unless a test names a demo."""

import os
import signal
import struct
import subprocess

import pytest

from tests.conftest import cuda_program, dump, need
from tests.faces.dap_client import Client, Refused
from tests.faces.processes import are_gone, is_running
from tests.rig.toolchain import DEMOS
from tests.terminal import descendants
from tests.values.conftest import SOURCES, at, rewound

GATHER = DEMOS / "gather.cu"


@pytest.fixture
def client(newest_gdb):
    with Client("--gdb", newest_gdb) as started:
        yield started


def gather(client, **more):
    return client.launch(program=cuda_program("gather"), args=[2], **more)


def line_of(comment):
    return int(at(comment).partition(":")[2])


def test_a_kernel_is_stepped_with_its_stack_and_its_lanes(client, gdb):
    (point,) = gather(client, gdb=gdb).break_at(
        GATHER, {"line": 12, "condition": "blockIdx.x == 1 && threadIdx.x == 96"}
    )
    assert client.start() == ("breakpoint", 12) and client.stopped["hitBreakpointIds"] == [point["id"]]
    assert point["verified"] or client.event("breakpoint")["breakpoint"]["verified"]
    assert "GPU block (1,0,0) thread (96,0,0)" in client.threads() and "gathering 512 values\n" in client.output
    lanes = client.under(client.locals()["index"])
    assert lanes["[all]"]["value"] == "stride +7, 1 outlier" and lanes["lane 5"]["value"] == "536870912  ◂ outlier"
    assert client.move("next") == ("step", 13) and client.move("stepIn") == ("step", 3)
    assert [frame["line"] for frame in client.stack] == [3, 13] and client.locals(1)["i"]["value"] == "352"
    assert client.evaluate("index + 1", "hover")["result"] == str(7 * 352 % 1024 + 1)


def test_a_fault_stops_on_the_guilty_lane_and_is_not_lost_at_one_click(client):
    assert gather(client).start() == ("exception", 3)
    assert client.stopped["text"] == "Warp Illegal Address at gather.cu:3"
    assert "Lane 5 reads table[536,870,912]" in client.ask("exceptionInfo", threadId=client.thread)["description"]
    assert client.evaluate("threadIdx.x")["result"] == "101" and "[warp-illegal-address]" in client.output
    with pytest.raises(Refused, match="will kill it"):
        client.move("continue")
    client.ask("continue", threadId=client.thread)
    assert client.event("exited")["exitCode"] and client.event("terminated")


def test_each_place_has_a_thread_and_the_console_goes_to_any_other(client):
    assert client.launch(core=dump("fault")[0]).start() == ("exception", 3)
    others = [number for name, number in client.threads().items() if " threads " in name]
    lines = {client.ask("stackTrace", threadId=number)["stackFrames"][0]["line"] for number in others}
    assert 15 in lines and len(others) < 5
    for command, thread in (("/focus {block: 2, thread: 37}", "37"), ("cuda block 1 thread 9", "9")):
        client.evaluate(command)
        client.stop()
        assert client.evaluate("threadIdx.x")["result"] == thread
    with pytest.raises(Refused, match="dump"):
        client.move("next")
    assert not client.break_at(GATHER, 12)[0]["verified"]


def test_a_dump_opens_with_no_cuda_gdb():
    with Client("--gdb", "/bin/false") as client:
        assert client.launch(core=dump("fault")[0]).start() == ("exception", 3)
        assert "table" in client.locals() and "R4" in client.under(client.scopes()["Registers"])


def test_memory_disassembly_and_instruction_breakpoints(client):
    gather(client).ask("setFunctionBreakpoints", breakpoints=[{"name": "gather"}])
    client.start()
    data, missing = client.read(client.locals()["table"]["memoryReference"], 1 << 17)
    assert (struct.unpack_from("<3f", data), len(data), missing) == ((0, 0.5, 1), 4096, (1 << 17) - 4096)
    pc = client.stack[0]["instructionPointerReference"]
    rows = client.ask("disassemble", memoryReference=pc, instructionOffset=-200, instructionCount=400)["instructions"]
    assert len(rows) == 400 and rows[200]["address"] == pc and rows[0]["presentationHint"] == "invalid"
    assert rows[200]["line"] == client.stack[0]["line"] and any("BAR" in row["instruction"] for row in rows)
    client.ask("setFunctionBreakpoints", breakpoints=[])
    client.ask("setInstructionBreakpoints", breakpoints=[{"instructionReference": rows[205]["address"]}])
    assert client.move("continue")[0] == "breakpoint"
    client.ask("setInstructionBreakpoints", breakpoints=[])
    client.move("next", granularity="instruction")
    assert client.stack[0]["instructionPointerReference"] == rows[206]["address"]


def test_the_host_has_watchpoints_structs_and_changes(client):
    gather(client).break_at(GATHER, 28)
    assert client.start() == ("breakpoint", 28)
    scope, values = client.scopes()["Locals"], client.locals()
    assert client.under(values["grid"])["x"]["value"] == "2"
    client.under(scope)
    assert (
        client.ask("setVariable", variablesReference=scope["variablesReference"], name="n", value="256")["value"]
        == "256"
    )
    watched = client.ask("dataBreakpointInfo", name="host_table[3]", frameId=client.stack[0]["id"])
    assert client.ask("setDataBreakpoints", breakpoints=[{"dataId": watched["dataId"]}])["breakpoints"][0]["verified"]
    assert client.move("continue")[0] == "data breakpoint" and client.evaluate("host_table[3]")["result"] == "1.5"


def test_log_points_counts_of_hits_and_launches(client):
    log = {
        "line": line_of("masks"),
        "logMessage": "x is {x[threadIdx.x]}",
        "condition": "threadIdx.x == 2 && !blockIdx.x",
    }
    client.launch(program=rewound().path, args=["neighbours"])
    wanted = log, {"line": line_of("masks") + 1, "hitCondition": "launch 3"}, {"line": 20, "hitCondition": "often"}
    assert "launch 3" in client.break_at(SOURCES / "rewound.cu", *wanted)[2]["message"]
    assert client.start()[0] == "breakpoint" and "launch 3 of neighbours" in client.evaluate("/rewind")["result"]
    client.stop()
    client.evaluate("/rewind false")
    client.stop()
    client.break_at(SOURCES / "rewound.cu", log)
    client.ask("continue", threadId=client.thread)
    assert client.event("exited") and client.output.count("\nblock (0,0,0) thread (2,0,0): x is 3") == 3


def test_a_launch_is_an_exception_filter(client):
    gather(client).ask("setExceptionBreakpoints", filters=["launch"])
    assert client.start()[0] == "entry" and client.stack[0]["name"].startswith("gather")


def test_step_back_starts_a_rewind_and_continue_leaves_it(client):
    stop = {"line": line_of("scales"), "hitCondition": "launch 2", "condition": "blockIdx.x == 2"}
    client.launch(program=rewound().path).break_at(SOURCES / "rewound.cu", stop)
    client.start()
    assert "y[128] nan" in [row["value"] for row in client.under(client.scopes()["Loads and stores"]).values()]
    assert client.move("stepBack")[1] < line_of("scales") and next(iter(client.threads())).startswith(
        "Rewind block (2,0,0)"
    )
    client.break_at(SOURCES / "rewound.cu")
    client.ask(
        "setDataBreakpoints", breakpoints=[{"dataId": client.ask("dataBreakpointInfo", name="sums[1]")["dataId"]}]
    )
    assert client.move("reverseContinue") == ("data breakpoint", line_of("shares"))
    client.move("continue")
    assert "inf = float scale" in client.evaluate("/origin y[130]")["result"]
    assert client.under(client.evaluate("y[128 + threadIdx.x]"))["[all]"]["value"] == "32 NaN"
    assert client.move("continue") == ("breakpoint", line_of("scales"))
    client.ask("continue", threadId=client.thread)
    assert client.event("exited", "stopped") == {"event": "exited", "exitCode": 0}


def test_pause_gives_the_verdict_on_a_hang():
    with Client() as client:
        client.launch(demo="divergent-barrier", args=[2]).ask("configurationDone")
        client.ask("pause", threadId=client.ask("threads")["threads"][0]["id"])
        assert client.stop()[0] == "pause" and "[divergent-barrier]" in client.output


def test_pause_gives_up_a_rewind_that_never_ends(client):
    client.launch(program=rewound().path, args=["endless"]).ask(
        "setFunctionBreakpoints", breakpoints=[{"name": "endless"}]
    )
    client.start()
    back = client.send("stepBack", {"threadId": client.thread})
    client.send("pause", {"threadId": client.thread})
    with pytest.raises(Refused, match="cancelled"):
        client.answer(back)
    assert client.move("next")[0] in ("step", "breakpoint")


def test_over_ssh_the_source_comes_from_the_other_machine(server, newest_gdb):
    server()
    with Client() as client:
        gather(client, ssh="far", gdb=newest_gdb).break_at("/on/the/laptop/gather.cu", 12)
        assert client.start() == ("breakpoint", 12)
        found = client.ask("source", sourceReference=client.stack[0]["source"]["sourceReference"])
        assert found["content"].strip() == GATHER.read_text().strip()


def test_each_rank_has_its_threads(client, tmp_path):
    launcher = tmp_path / "two"
    launcher.write_text('#!/bin/sh\nRANK=0 WORLD_SIZE=2 "$@" &\nRANK=1 WORLD_SIZE=2 "$@"\nwait\n')
    launcher.chmod(0o755)
    gather(client, launch=str(launcher)).break_at(GATHER, 12)
    assert client.start() == ("breakpoint", 12)
    on_gpus = [number for name, number in client.threads().items() if ": GPU block" in name]
    client.thread = on_gpus[1]
    assert len(on_gpus) == 2 and client.move("next") == ("step", 13) and client.thread == on_gpus[1]


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (b"Content-Length: 5\r\n\r\n{oops", "not JSON"),
        (b"Content-Length: 2\r\n\r\n[]", "no request"),
        (b"Content-Length: 2\r\n\r\n\xff\xfe", "not JSON"),
        (b"Hello\r\n\r\n", "Content-Length"),
        (b"Content-Length: 99999999999\r\n\r\n{}", "at most"),
    ],
)
def test_a_malformed_message_gets_an_error_and_the_session_lives(sent, message):
    with Client() as client:
        client.write(sent)
        with pytest.raises(Refused, match=message):
            client.answer(0)
        assert client.launch(demo="illegal-address", args=[2]).start() == ("exception", 3)


def test_bad_requests_and_stale_handles_are_refused():
    with Client() as client:
        for command, arguments, message in [
            ("threads", {}, "before a launch"),
            ("launch", {"programm": "x"}, "Did you mean `program`"),
            ("launch", {"program": "/no/such"}, "/no/such"),
            ("launch", {"demo": "nan", "core": "x"}, "needs one of"),
        ]:
            with pytest.raises(Refused, match=message):
                client.answer(client.send(command, arguments, is_valid=False))
        client.launch(demo="illegal-address", args=[2]).break_at(GATHER, 10)
        client.start()
        frame, scope = client.stack[0]["id"], client.scopes()["Locals"]["variablesReference"]
        client.move("next")
        for command, arguments, message in [
            ("scopes", {"frameId": frame}, "no frame"),
            ("variables", {"variablesReference": scope}, "no variable"),
            ("stackTrace", {"threadId": 99}, "no thread 99"),
            ("stackTrace", {"threadId": "one"}, "not valid"),
            ("next", [1], "not valid"),
            ("fly", {}, "no `fly`"),
            ("readMemory", {"memoryReference": "0x1; shell ls", "count": 1}, "no address"),
            ("evaluate", {"expression": "i = 1", "context": "hover"}, "change"),
            ("evaluate", {"expression": "/fokus 1", "context": "repl"}, "Did you mean `focus`"),
            ("evaluate", {"expression": "/focus {block", "context": "repl"}, "as in a recipe"),
            ("launch", {"demo": "nan"}, "open already"),
        ]:
            with pytest.raises(Refused, match=message):
                client.answer(client.send(command, arguments, is_valid=False))
        assert client.move("next")[0] == "step"


def test_a_programs_output_stays_out_of_the_stream(client):
    forged = 'Content-Length: 16\r\n\r\n{"event":"evil"}'
    client.launch(program="/usr/bin/printf", args=[forged]).ask("configurationDone")
    assert client.event("exited")["exitCode"] == 0 and forged.replace("\r", "") in client.output


@pytest.mark.parametrize("ending", ["disconnect", "close", signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_when_the_client_goes(ending, client):
    client.launch(program="/bin/sleep", args=[600]).ask("configurationDone")
    client.ask("pause", threadId=1)
    client.stop()
    client.ask("continue", threadId=client.thread)
    started = descendants(client.process.pid)
    need("ss")
    assert len(started) >= 2 and not any(
        f"pid={pid}," in subprocess.getoutput("ss -lntup") for pid in (*started, client.process.pid)
    )
    if ending == "disconnect":
        client.ask("disconnect")
    elif ending == "close":
        client.process.stdin.close()
    else:
        client.process.send_signal(ending)
    assert are_gone(started)


@pytest.mark.parametrize("ending", ["disconnect", "close"])
def test_an_attached_program_runs_on(ending, client):
    with subprocess.Popen(["/bin/sleep", "600"]) as process:
        try:
            assert client.launch(attach=process.pid).start()[0] == "pause"
            client.ask("disconnect", terminateDebuggee=True) if ending == "disconnect" else client.process.stdin.close()
            client.process.wait()
            assert is_running(process.pid)
        finally:
            process.kill()


def test_a_breakpoint_is_set_while_it_runs_and_a_lost_debugger_ends_the_session(client):
    client.launch(program=rewound().path, args=["endless"]).ask("configurationDone")
    assert client.event("stopped", "output")["event"] == "output"
    client.ask("setFunctionBreakpoints", breakpoints=[{"name": "endless"}])
    client.break_at(SOURCES / "rewound.cu", line_of("never ends"))
    assert client.stop()[0] == "breakpoint"
    os.kill(descendants(client.process.pid)[0], signal.SIGKILL)
    assert client.event("terminated") and "error: cuda-gdb" in client.output


def test_a_stored_rewind_goes_both_ways():
    with Client() as client:
        assert client.launch(demo="nan").start()[1] == 24 and "[nan-origin]" in client.output
        assert client.move("stepBack")[1] < 24 and client.move("reverseContinue")[1] < 15
        assert client.move("continue")[1] == client.move("continue")[1] == 25
        assert client.read(client.locals()["x"]["memoryReference"], 4) == (struct.pack("<f", 3), 0)
        pc = client.stack[0]["instructionPointerReference"]
        assert (
            client.ask("disassemble", memoryReference=pc, instructionCount=1)["instructions"][0]["instruction"]
            == "EXIT"
        )


def test_an_origin_from_the_console_opens_its_rewind(client):
    client.launch(program=rewound().path).ask("setFunctionBreakpoints", breakpoints=[{"name": "main"}])
    client.start()
    assert "A NaN is made" in client.evaluate("/origin {kernel: total, array: out 1}")["result"]
    assert client.stop()[1] == line_of("scales")
