"""The screen of a log."""

import pytest

from tests.rig import toolchain
from tests.terminal import DOWN, PAGE_DOWN, TAB, UP, Terminal

LOGS = toolchain.DATA / "logs"


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_moving_through_the_findings(size):
    with Terminal(LOGS / "tools.log", size=size, env={"PATH": ""}) as terminal:
        terminal.see("1 of 6 findings", "scan.cu is not here").send(UP).see("6 of 6").send("nj").see(
            "2 of 6", "▸✖ Barrier"
        )
        terminal.send(TAB + "nn").see("4 of 6", "names no line").send("N").see("3 of 6")
        terminal.click("GPU memory was never freed").see("5 of 6")
        terminal.send("?").see("Debug it live", "Next theme").send("q").until(lambda: "Next theme" not in terminal.text)
        assert terminal.escape().wait_for_exit() == 0


def test_the_finding_and_the_source_scroll():
    with Terminal(LOGS / "memcheck.log", size=(80, 16), cwd=toolchain.DEMOS) as terminal:
        terminal.see(r"✖ +3 +return table\[index\]; *\n", "Finding ─+↓").send(PAGE_DOWN).see("Finding ─+↑")
        terminal.send("3z" + DOWN * 40).see("return status").until(lambda: "Finding" not in terminal.text)
