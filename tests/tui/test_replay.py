"""The screen of a trace."""

import json

from cudaview.cli.main import main
from tests.rig import toolchain
from tests.terminal import Terminal

VERSION_1 = toolchain.DATA / "traces" / "version-1.trace"


def test_a_trace_of_version_1_replays(tmp_path, capsys):
    (cut := tmp_path / "cut").write_bytes(VERSION_1.read_bytes() + b'{"type":"step","wh')
    with Terminal("replay", cut, size=(80, 24), env={"PATH": ""}) as terminal:
        terminal.see("step 1 of", "1 record of this trace could not be read", "verdict at step").send("l").see(
            "step 2 of"
        )
        terminal.send("d").see("lanes 16-31 at ballot.cu:8").send("v").see(
            r"mask +(■{8} ){4}",
            r"active +(■{8} ){2}(·{8} ){2}",
            "names 32 lanes",
            "__ballot_sync",
            "of 256 threads wait",
        )
        terminal.send("n").see("warp 2 of 8").send("g").see("step 1 of")
        assert terminal.send("q").wait_for_exit() == 0
    assert main(["explain", str(VERSION_1), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["lanes"] == list(range(16, 32))
