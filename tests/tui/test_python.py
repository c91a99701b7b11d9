"""A Python program under the screen, on real cuda-gdb with the mock driver."""

import sys

from tests.capture.test_capture import TRAIN
from tests.rig import toolchain, zoo
from tests.terminal import CTRL_C, Terminal


def test_the_stack_has_the_python_frames(newest_gdb, tmp_path):
    zoo.BUGS["bad_index"].build()
    (tmp_path / "train.py").write_text(TRAIN)
    env = {"PYTHONPATH": str(toolchain.ROOT)}
    with Terminal("--gdb", newest_gdb, sys.executable, tmp_path / "train.py", env=env) as terminal:
        terminal.see("def step").send("r").see("Warp Illegal Address", r"step +train.py:5")
        terminal.click(r"step +train.py:5").send("\r").see("Source ─ train.py")
        terminal.send("h").see("host thread 1").send("7z").see(r"Python +\n", r"step +train.py:5")
        assert "PyEval" not in terminal.text


def test_a_stop_in_code_without_source_shows_the_python_line(newest_gdb, tmp_path):
    (tmp_path / "wait.py").write_text("import time\nprint('asleep', flush=True); time.sleep(1000)\n")
    with Terminal("--gdb", newest_gdb, sys.executable, tmp_path / "wait.py") as terminal:
        terminal.see("import time").send("r").see(r"\n asleep|│ asleep").send(CTRL_C).see(r"▶2 print")
