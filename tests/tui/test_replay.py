"""The screen of a trace."""

import json
import subprocess
import sys

import pytest

from cudaview.cli.main import main
from tests.rig import toolchain
from tests.terminal import CTRL_C, DOWN, ENTER, LEFT, RIGHT, TAB, Terminal

VERSION_1 = toolchain.DATA / "version-1/session.trace"
HEADER = {"format": "cudaview-trace", "version": 1, "target": "app"}
HERE = {"file": "/src/a.cu", "line": 900, "function": "kernel"}


def trace_of(folder, *records):
    path = folder / "trace"
    path.write_text("".join(json.dumps(record) + "\n" for record in (HEADER, *records)))
    return path


def step(**keys):
    return {"type": "step", "what": "Stopped", "here": HERE, **keys}


def test_a_trace_of_version_1_replays(tmp_path, capsys):
    cut = tmp_path / "cut"
    cut.write_bytes(VERSION_1.read_bytes() + b'{"type":"step","wh')
    with Terminal("replay", cut, size=(80, 24), env={"PATH": ""}) as terminal:
        terminal.see("step 1 of", "1 record of this trace could not be read", "verdict at step 8: mask-mismatch")
        terminal.send("l").see("step 2 of", "uniform 0").send(RIGHT * 2 + LEFT).see("step 3 of", "▶ 4")
        terminal.send("d").see("lanes 16-31 at ballot.cu:8", r"stride \+1", "■{8} ■{8} □{8} □{8}")
        terminal.send("v").see(r"mask +(■{8} ){4}", r"active +(■{8} ){2}(·{8} ){2}", "names 32 lanes", "▶ 7 .*__ballot")
        terminal.see("16 of 256 threads wait at ballot.cu:7")
        terminal.send("n").see("warp 2 of 8", "▶ 3").until(lambda: "0xffffffff  " not in terminal.text)
        terminal.send("g").see("step 1 of", "warp 2 of 8")
        assert terminal.send("q").wait_for_exit() == 0
    assert main(["explain", str(VERSION_1), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["lanes"] == list(range(16, 32))


def test_a_replay_has_the_keys_of_the_main_screen():
    with Terminal("replay", VERSION_1, size=(80, 24)) as terminal:
        terminal.see("step 1 of").send("?").see("The next split of this warp", "Next pane")
        assert "Finish the function" not in terminal.text
        terminal.send("q").see("Warps").send("T").see("Theme: light").send("v" + TAB + "z").see("4 Findings")
        terminal.until(lambda: "Divergence" not in terminal.text).send("z").see("Divergence")
        terminal.send("\x10").see("Search for commands").send("first step").see(r"first step +g")
        terminal.until(lambda: "One step" not in terminal.text).send(ENTER).see("step 1 of")
        assert terminal.send(CTRL_C).wait_for_exit() == 0


def test_choosing_a_warp_or_a_lane_moves_the_source():
    with Terminal("replay", VERSION_1) as terminal:
        terminal.see("step 1 of").send("d").see("step 6 of", "▶ 7")
        terminal.click("□□□□□□□□").see("▶ 8", "warp 1 of 8")
        terminal.send(DOWN).see("warp 2 of 8", "▶ 3")
        terminal.send("N").click("Lanes").see(r"20 +□ divergent +:8 +. 20")


def test_only_the_recorded_lines_are_shown_and_no_hardware_is_made_up(tmp_path):
    source = {"type": "source", "file": "/src/a.cu", "lines": {"900": "here();", "2000000000": "far();"}}
    warps = [{"slot": 5, "states": "a" * 32, "spots": [[2**32 - 1, 0]]}]
    with Terminal(
        "replay", trace_of(tmp_path, source, step(block=[1, 0, 0], warp=5, warps=warps, places=[HERE]))
    ) as terminal:
        terminal.see(r"▶ +900 here\(\); *\n.*2000000000 far", r"▸ 5 ■", "1 in this block")
        assert not terminal.shows("SM|-1")


def test_each_finding_of_a_step_is_shown_in_turn(tmp_path):
    findings = [{"id": "spin", "severity": "error", "summary": f"The {name}"} for name in ("first", "second")]
    with Terminal(
        "replay", trace_of(tmp_path, step(), {"type": "verdicts", "step": 0, "findings": findings})
    ) as terminal:
        terminal.see("verdict 1 of 2", "The first", "No GPU thread", "holds no source")
        terminal.send("n").see("verdict 2 of 2", "The second").send("d").see("never splits")


@pytest.mark.parametrize(
    ("records", "shown"),
    [
        ([], "never stopped"),
        ([step(warp=9, warps=[{"slot": 1, "states": "a", "spots": []}])], "step 1 of 1"),
        (
            [
                step(
                    lane=-70,
                    mask=-1,
                    warps=[
                        {"slot": 0, "states": "w?" * 40, "spots": [[-1, 7], [2**40 + 1, -3]]},
                        {"slot": 0, "states": "", "spots": []},
                    ],
                    watches={"[/x]": {"99": "1", "-1": "nan"}},
                )
            ],
            "an unknown place",
        ),
    ],
    ids=["no steps", "no warp in focus", "nonsense"],
)
def test_an_odd_trace_takes_every_key(tmp_path, records, shown):
    with Terminal("replay", trace_of(tmp_path, *records)) as terminal:
        terminal.see(shown).send("".join(f"{pane}hlgGdvnNjk \r{pane}jk\r" for pane in "1234") + "?").see("Marks")
        terminal.send("q").until(lambda: "Marks" not in terminal.text)
        assert terminal.send("q").wait_for_exit() == 0


def test_a_trace_or_a_log_needs_no_session():
    code = "import sys, cudaview.tui.app, cudaview.tui.browser, cudaview.tui.replay; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("cudaview.mi", "cudaview.session.session", "numpy"))] == []
