"""The Waits pane, and the count of threads that fills it."""

import pytest
from textual.geometry import Region

from cudaview.model.gpu import Dim3, Kernel, LaneSeat
from cudaview.model.program import Place
from cudaview.model.snapshot import Snapshot
from cudaview.model.waits import ExternalReleaser, Releaser, Role, Wait, WaitKind
from cudaview.tui import theme
from cudaview.tui.appearance import Appearance
from cudaview.tui.panes.waits import WaitsPane
from cudaview.tui.requests import GoToRole
from cudaview.tui.rows import length
from tests.terminal import CTRL_C, DOWN, ENTER, Terminal


def role(warps, line, wait, **more):
    kernel = Kernel(0, 0, "pipe", Dim3(2, 1, 1), Dim3(128, 1, 1))
    place, lane = Place(file="/src/pipe.cu", line=line), LaneSeat(0, 0, 0, warps[0], 0)
    return Role(kernel, (Dim3(0), Dim3(1)), warps, 32 * len(warps), wait, place, lane, **more)


ROLES = (
    role(
        (0,),
        90,
        Wait(WaitKind.MBARRIER, 0, parity=1, symbol="[bold]empty"),
        releasers=(Releaser((1, 2), Place(file="pipe.cu", line=96)),),
        stuck=True,
    ),
    role((1, 2), 94, Wait(WaitKind.POLL, 0, argument=2), external=(ExternalReleaser.ELSEWHERE,)),
    role((3,), 99, None),
)


def pane_of(columns):
    sent = []
    pane = WaitsPane(Appearance(theme.load("dark")), sent.append)
    pane.columns, pane.area, pane.scroll_rows = (
        columns,
        Region(0, 0, columns, 21),
        lambda by: None,
    )  # it is on no screen
    pane.show(Snapshot(waits=ROLES))
    return pane, sent


def test_a_wide_pane_has_a_row_for_each_role():
    lines = [" ".join("".join(text for text, _ in row).split()) for row in pane_of(140)[0].rows]
    assert lines == [
        "Warps Wait on At Released by",
        "pipe, blocks 0-1",
        "✖ warp 0 mbarrier [bold]empty (parity 1) pipe.cu:90 warps 1-2 at pipe.cu:96 (stuck)",
        "W warps 1-2 flag at argument 2 pipe.cu:94 another block, the host or another GPU",
        "■ warp 3 nothing: at work pipe.cu:99",
    ]


@pytest.mark.parametrize("columns", [36, 60, 80, 140])
def test_at_any_width_all_is_shown_and_the_cursor_goes_by_roles(columns):
    pane, sent = pane_of(columns)
    text = " ".join("".join(text for row in pane.rows for text, _ in [*row, (" ", "")]).split())
    assert max(map(length, pane.rows)) <= columns
    assert "warps 1-2 at pipe.cu:96 (stuck)" in text
    assert "another block, the host or another GPU" in text
    for key in ("enter", "down", "enter", "down", "down", "enter", "home", "enter"):
        pane.take_key(key)
    assert [request.role for request in sent if isinstance(request, GoToRole)] == [*ROLES, ROLES[0]]


def test_a_long_count_shows_its_progress_and_escape_stops_it():
    with Terminal("demo", "divergent-barrier", size=(100, 30)) as terminal:
        terminal.see("int main").send("r").see("▶ Running").send(CTRL_C)
        terminal.see(r"Counting the threads: \d+ of 108 SMs. Esc stops").escape().see("Counting was stopped")
        terminal.send("]").see("lane [12] ").send("\x10show places\r").see("Counting was stopped. Press v")
        terminal.send("v").see("128 of 256 threads")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_the_pipeline_demo_ends_in_the_verdict_and_the_pane(size):
    with Terminal("demo", "pipeline-deadlock", size=size) as terminal:
        terminal.see("int main").send("r").see("▶ Running").send(CTRL_C).see("Interrupted")
        terminal.send("v").see("Every thread of pipeline waits")
        terminal.send("c").see("▶ Running +1 s").send(CTRL_C).see("Interrupted").send("v").see("[Dd]eadlock")
        terminal.send("V").see(
            r"✖ warp 0 .*pipeline.cu:33", r"✖ warps 1-7 .*pipeline.cu:41", "warps 1-7 at pipeline.cu:43"
        )
        terminal.send(DOWN + ENTER).see(r"thread \(32,0,0\)", r"41 +WAIT\(&full")
