"""The one table of actions. Key bindings, the footer, help, the palette and the docs' key list all come from it."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.model.snapshot import Snapshot
from cudaview.session.refusals import refusal


class Action(NamedTuple):
    name: str  # a method of Commands
    key: str
    title: str
    footer: str = ""  # its label there, if it is common enough
    stopped: bool = False  # needs a stopped thread
    live: bool = False  # needs a program, not a dump
    local: bool = False  # needs no debugger

    def refusal(self, snapshot: Snapshot) -> CommandError | None:
        return None if self.local else refusal(snapshot, self.stopped, self.live)

    @property
    def key_label(self) -> str:
        return self.key.replace("ctrl+", "Ctrl-").title() if len(self.key) > 1 else self.key


SECTIONS = {
    "Run": (
        Action("run", "r", "Run the program from its start", "run", live=True),
        Action("resume", "c", "Continue", "continue", stopped=True, live=True),
        Action("next", "n", "Next line", "next", stopped=True, live=True),
        Action("step", "s", "Step into a call", "step", stopped=True, live=True),
        Action("instruction", "i", "Step one instruction", stopped=True, live=True),
        Action("finish", "f", "Finish the function", "finish", stopped=True, live=True),
        Action("until", "u", "Run until the line under the cursor", stopped=True, live=True),
        Action("interrupt", "ctrl+c", "Interrupt; again if the program blocks SIGINT", "interrupt"),
        Action("type_input", "t", "Type to the program", live=True),
        Action("ask_dump", "D", "Save a GPU dump", "save dump", stopped=True, live=True),
        Action("restart", "R", "Restart cuda-gdb, keeping breakpoints, watches and focus", "restart", local=True),
    ),
    "Break": (
        Action("toggle_breakpoint", "b", "Set or clear a breakpoint on the line under the cursor", "break", live=True),
        Action("ask_breakpoint", "B", "Break at a place, with a condition if you like", live=True),
        Action("toggle_launch", "L", "Break on every kernel launch, or stop doing so", live=True),
    ),
    "Focus": (
        Action("fault", "e", "Go to the fault and its lane; again for the next warp", "fault", stopped=True),
        Action("ask_thread", "g", "Go to a block and thread, or an SM, warp and lane", "go to", stopped=True),
        Action("toggle_host", "h", "Switch between host and device", stopped=True),
        Action("next_lane", "]", "Next lane", stopped=True),
        Action("previous_lane", "[", "Previous lane", stopped=True),
        Action("next_warp", "}", "Next warp", stopped=True),
        Action("previous_warp", "{", "Previous warp", stopped=True),
        Action("frame_up", "<", "Up to the caller's frame", stopped=True),
        Action("frame_down", ">", "Down to the callee's frame", stopped=True),
    ),
    "Look": (
        Action("ask_watch", "w", "Watch an expression, here and in every lane", "watch"),
        Action("console", ":", "Type cuda-gdb commands", "console"),
        Action("ask_recipe", "S", "Save what you have done as a recipe", local=True),
        Action("toggle_sass", "a", "Show or hide SASS", local=True),
        Action("ask_file", "o", "Open a source file"),
        Action("ask_search", "/", "Find text or a line number in the source", local=True),
        Action("toggle_names", "x", "Show C++ names in full, or shortened", local=True),
    ),
    "Many threads": (
        Action("ask_block_watch", "W", "Show an expression in the whole block", stopped=True),
        Action("ask_find", "=", "Find the threads where a condition holds", stopped=True),
        Action("ask_filter", "F", "Filter the SMs and warps by state, kernel, block or line", local=True),
        Action("verdict", "v", "Say why the kernel may hang", stopped=True),
        Action("ask_memory", "m", "Show memory as an array", stopped=True),
        Action("ask_npy", "M", "Save that array as .npy", stopped=True),
        Action("trace_warp", "A", "Trace this warp: step it, and record each stop", stopped=True, live=True),
        Action("timeline", "H", "Walk back through the stops so far", local=True),
    ),
    "Screen": (
        Action("next_group", "tab", "Next pane", local=True),
        Action("previous_group", "shift+tab", "Previous pane", local=True),
        Action("zoom", "z", "Give the pane the whole screen, or give it back", local=True),
        Action("next_theme", "T", "Next theme", local=True),
        Action("palette", "ctrl+p", "Search all commands", local=True),
        Action("help", "?", "Help", "help", local=True),
        Action("quit", "ctrl+q", "Quit", "quit", local=True),
    ),
}
ACTIONS = {action.name: action for section in SECTIONS.values() for action in section}

PANE_KEYS = (
    ("1-9", "Go to that pane; again for its next tab"),
    ("Arrows", "Move, as do j, k, Page Up, Page Down, Home and End"),
    ("Enter", "Open, expand or go to the row"),
    ("Space", "Enable or disable a breakpoint"),
    ("Delete", "Remove a breakpoint or a watch"),
)
