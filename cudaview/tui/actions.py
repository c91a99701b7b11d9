"""The one table of actions. The keys, the footer, help, the palette and the docs' key list all come from it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cudaview.errors import CommandError
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.session.commands.refusals import refusal

if TYPE_CHECKING:
    from cudaview.tui.browser import LogScreen
    from cudaview.tui.debugger import DebuggerScreen
    from cudaview.tui.replay import ReplayScreen
    from cudaview.tui.screen import PaneScreen

S = TypeVar("S", contravariant=True)  # the kind of screen that an action works on

_KEY_LABELS = {"pageup": "PgUp", "pagedown": "PgDn", "escape": "Esc", " ": "Space"}


class Needs(Enum):
    """What an action cannot do without."""

    NOTHING = auto()
    DEBUGGER = auto()  # a cuda-gdb that has not failed
    STOP = auto()  # a stopped program, or a dump
    PROGRAM = auto()  # not a dump
    STOPPED_PROGRAM = auto()

    def refusal(self, snapshot: Snapshot) -> CommandError | None:
        if self is Needs.NOTHING:
            return None
        stopped = self in (Needs.STOP, Needs.STOPPED_PROGRAM)
        return refusal(snapshot, stopped, live=self in (Needs.PROGRAM, Needs.STOPPED_PROGRAM))


@dataclass(frozen=True, eq=False)
class Action(Generic[S]):
    """Something that a key does. It has either `at_once` or `queued`."""

    id: str  # never changes, so that users can name it
    key: str
    title: str
    needs: Needs = Needs.NOTHING
    _: KW_ONLY
    at_once: Callable[[S], None] | None = None
    queued: Callable[[S], Awaitable[None]] | None = None  # waits for the keys that were typed before it
    other_keys: tuple[str, ...] = ()
    footer: str = ""  # its label there, if it is common enough
    useful: Callable[[Snapshot], bool] | None = None  # when the footer offers it, if not whenever it can run
    moves_ranks: bool = False  # so in a job, it does not matter what the rank in focus is doing
    anywhere: bool = False  # works even in a prompt or a dialog

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key, *self.other_keys) if self.key else ()

    @property
    def key_label(self) -> str:
        return label_of(self.key) if self.key else ""

    def is_offered(self, snapshot: Snapshot) -> bool:
        """Whether the footer has it now."""
        if not self.footer or not self.key or self.needs.refusal(snapshot):
            return False
        return self.useful is None or self.useful(snapshot)


@dataclass(frozen=True, eq=False)
class Section(Generic[S]):
    title: str
    actions: Sequence[Action[S]]


@dataclass(frozen=True, eq=False)
class Keymap(Generic[S]):
    """All the keys of one kind of screen."""

    sections: Sequence[Section[S]]
    pane_keys: dict[str, str]  # those that the active pane takes, for help

    @property
    def actions(self) -> list[Action[S]]:
        return [action for section in self.sections for action in section.actions]

    def rebound(self, own_keys: Mapping[str, Sequence[str]]) -> Keymap[S]:
        """Adds the user's own keys, by the ids of their actions. A usual key stays, unless one of those takes it."""
        taken = {key for action in self.actions for key in own_keys.get(action.id, ())}

        def with_own_keys(action: Action[S]) -> Action[S]:
            keys = [*own_keys.get(action.id, ()), *(key for key in action.keys if key not in taken)]
            return replace(action, key=keys[0] if keys else "", other_keys=tuple(keys[1:]))

        if not taken:
            return self
        sections = [Section(section.title, [*map(with_own_keys, section.actions)]) for section in self.sections]
        return Keymap(sections, self.pane_keys)

    def listing(self) -> dict[str, dict[str, str]]:
        """What each key does, by section, as help and the docs show it."""
        sections = {
            section.title: {
                ", ".join(map(label_of, action.keys)): action.title for action in section.actions if action.key
            }
            for section in self.sections
        }
        return sections | {"In a pane": self.pane_keys}


def label_of(key: str) -> str:
    if len(key) == 1 and key not in _KEY_LABELS:
        return key
    return _KEY_LABELS.get(key) or key.replace("ctrl+", "Ctrl-").title()


def _can_go_on(snapshot: Snapshot) -> bool:
    return not snapshot.cannot_resume


def _can_start(snapshot: Snapshot) -> bool:
    return snapshot.phase is Phase.IDLE or snapshot.cannot_resume


def _is_idle(snapshot: Snapshot) -> bool:
    return snapshot.phase is Phase.IDLE


def _is_running(snapshot: Snapshot) -> bool:
    return snapshot.phase is Phase.RUNNING


def _has_fault(snapshot: Snapshot) -> bool:
    return snapshot.fault is not None


def _has_crashed(snapshot: Snapshot) -> bool:
    return snapshot.fault is not None and not snapshot.is_dump


def _is_a_job(snapshot: Snapshot) -> bool:
    return snapshot.job is not None


def _is_rewind(snapshot: Snapshot) -> bool:
    return snapshot.rewind is not None


def _can_leave_rewind(snapshot: Snapshot) -> bool:
    return snapshot.rewind is not None and snapshot.rewind.can_be_left


def _has_failed(snapshot: Snapshot) -> bool:
    return snapshot.failure is not None


# fmt: off

# Panes ask for these too, so they have names.
TYPE_TO_PROGRAM: Action[DebuggerScreen] = Action(
    "type-to-program", "t", "Type to the program", Needs.PROGRAM,
    at_once=lambda screen: screen.typing.ask_input())
TYPE_TO_CONSOLE: Action[DebuggerScreen] = Action(
    "console", ":", "Type cuda-gdb commands", Needs.DEBUGGER,
    at_once=lambda screen: screen.typing.ask_command(), footer="console", useful=lambda snapshot: not snapshot.rewind)
TOGGLE_BREAKPOINT: Action[DebuggerScreen] = Action(
    "toggle-breakpoint", "b", "Set or clear a breakpoint on the line under the cursor", Needs.PROGRAM,
    at_once=lambda screen: screen.breaking.toggle(), footer="break")
TOGGLE_BREAK_ON_LAUNCH: Action[DebuggerScreen] = Action(
    "break-on-launch", "L", "Break on every kernel launch, or stop doing so", Needs.PROGRAM,
    queued=lambda screen: screen.breaking.toggle_on_launch())
TOGGLE_BREAK_ON_FAILED_CALLS: Action[DebuggerScreen] = Action(
    "break-on-failed-calls", "E", "Break on every CUDA call that fails, or stop doing so", Needs.PROGRAM,
    queued=lambda screen: screen.breaking.toggle_on_failed_calls())
NEXT_LANE: Action[DebuggerScreen] = Action(
    "next-lane", "]", "Next lane", Needs.STOP,
    queued=lambda screen: screen.focusing.to_neighbour_lane(1))
PREVIOUS_LANE: Action[DebuggerScreen] = Action(
    "previous-lane", "[", "Previous lane", Needs.STOP,
    queued=lambda screen: screen.focusing.to_neighbour_lane(-1))

_RUN: Section[DebuggerScreen] = Section("Run", [
    Action("run", "r", "Run the program from its start", Needs.PROGRAM,
           moves_ranks=True,
           queued=lambda screen: screen.running.run(), footer="run", useful=_can_start),
    Action("continue", "c", "Continue", Needs.STOPPED_PROGRAM,
           moves_ranks=True,
           queued=lambda screen: screen.running.resume(), footer="continue", useful=_can_go_on),
    Action("next", "n", "Next line", Needs.STOPPED_PROGRAM,
           moves_ranks=True,
           queued=lambda screen: screen.running.next_line(), footer="next", useful=_can_go_on),
    Action("step", "s", "Step into a call", Needs.STOPPED_PROGRAM,
           moves_ranks=True,
           queued=lambda screen: screen.running.step(), footer="step", useful=_can_go_on),
    Action("step-instruction", "i", "Step one instruction", Needs.STOPPED_PROGRAM,
           queued=lambda screen: screen.running.step_instruction()),
    Action("finish", "f", "Finish the function", Needs.STOPPED_PROGRAM,
           moves_ranks=True,
           queued=lambda screen: screen.running.finish(), footer="finish", useful=_can_go_on),
    Action("until", "u", "Run until the line under the cursor", Needs.STOPPED_PROGRAM,
           at_once=lambda screen: screen.running.until_cursor()),
    Action("interrupt", "ctrl+c", "Interrupt; again if the program blocks SIGINT", Needs.DEBUGGER,
           moves_ranks=True,
           at_once=lambda screen: screen.running.interrupt(), footer="interrupt", useful=_is_running, anywhere=True),
    TYPE_TO_PROGRAM,
    Action("save-dump", "D", "Save a GPU dump, or a bundle for a colleague", Needs.STOP,
           at_once=lambda screen: screen.saving.ask_dump(), footer="save dump", useful=_has_crashed),
    Action("restart", "R", "Restart cuda-gdb, keeping breakpoints, watches and focus",
           at_once=lambda screen: screen.restarting.restart(), footer="restart", useful=_has_failed),
])

_REWIND: Section[DebuggerScreen] = Section("Rewind", [
    Action("rewind", "Z", "Rewind this block on the CPU, or leave the rewind", Needs.STOP,
           queued=lambda screen: screen.rewinding.toggle(), footer="leave", useful=_can_leave_rewind),
    Action("previous-line", "N", "Back to the line before", Needs.STOP,
           queued=lambda screen: screen.rewinding.back("NEXT"), footer="back", useful=_is_rewind),
    Action("step-back", "U", "Back, into a call", Needs.STOP,
           queued=lambda screen: screen.rewinding.back("STEP")),
    Action("previous-instruction", "I", "Back by one instruction", Needs.STOP,
           queued=lambda screen: screen.rewinding.back("INSTRUCTION")),
    Action("continue-back", "P", "Back to a breakpoint, or to the last write of a watchpoint", Needs.STOP,
           queued=lambda screen: screen.rewinding.back("CONTINUE")),
    Action("origin", "O", "Find what made the array bad; in a rewind, where a value came from",
           at_once=lambda screen: screen.rewinding.ask_origin(), footer="origin", useful=_is_rewind),
])

_BREAK: Section[DebuggerScreen] = Section("Break", [
    TOGGLE_BREAKPOINT,
    Action("add-breakpoint", "B", "Break at a place, with a launch or a condition if you like", Needs.PROGRAM,
           at_once=lambda screen: screen.breaking.ask()),
    Action("thread-breakpoint", ".", "Break on that line, but only in the thread in focus", Needs.STOPPED_PROGRAM,
           at_once=lambda screen: screen.breaking.add_for_thread()),
    Action("log-point", "l", "Log values from every thread that passes that line, and go on", Needs.PROGRAM,
           at_once=lambda screen: screen.breaking.ask_log_point()),
    Action("watchpoint", "@", "Stop when the host changes a value, or a rewind stores one", Needs.STOPPED_PROGRAM,
           at_once=lambda screen: screen.breaking.ask_watchpoint()),
    TOGGLE_BREAK_ON_LAUNCH,
    TOGGLE_BREAK_ON_FAILED_CALLS,
])

_FOCUS: Section[DebuggerScreen] = Section("Focus", [
    Action("go-to-fault", "e", "Go to the fault and its lane; again for the next warp", Needs.STOP,
           queued=lambda screen: screen.focusing.to_fault(), footer="fault", useful=_has_fault),
    Action("go-to-thread", "g", "Go to a block and thread, or an SM, warp and lane", Needs.STOP,
           at_once=lambda screen: screen.focusing.ask_thread(), footer="go to"),
    Action("toggle-host", "h", "Switch between host and device", Needs.STOP,
           queued=lambda screen: screen.focusing.toggle_host()),
    NEXT_LANE,
    PREVIOUS_LANE,
    Action("next-warp", "}", "Next warp", Needs.STOP,
           queued=lambda screen: screen.focusing.to_neighbour_warp(1)),
    Action("previous-warp", "{", "Previous warp", Needs.STOP,
           queued=lambda screen: screen.focusing.to_neighbour_warp(-1)),
    Action("frame-up", "<", "Up to the caller's frame", Needs.STOP,
           queued=lambda screen: screen.focusing.to_neighbour_frame(1)),
    Action("frame-down", ">", "Down to the callee's frame", Needs.STOP,
           queued=lambda screen: screen.focusing.to_neighbour_frame(-1)),
])

_RANKS: Section[DebuggerScreen] = Section("Ranks", [
    Action("go-to-rank", "#", "Go to a rank",
           at_once=lambda screen: screen.choosing_ranks.ask()),
    Action("next-rank", "J", "Next rank",
           queued=lambda screen: screen.choosing_ranks.to_neighbour(1), footer="rank", useful=_is_a_job),
    Action("previous-rank", "K", "Previous rank",
           queued=lambda screen: screen.choosing_ranks.to_neighbour(-1)),
    Action("toggle-scope", "*", "Run, step and break in all ranks, or only in this one",
           queued=lambda screen: screen.choosing_ranks.toggle_scope(), footer="all/one", useful=_is_a_job),
])

_LOOK: Section[DebuggerScreen] = Section("Look", [
    Action("watch", "w", "Watch an expression, here and in every lane", Needs.DEBUGGER,
           at_once=lambda screen: screen.watching.ask_watch(), footer="watch"),
    Action("next-format", "%", "Show the variable or register in hex, binary or another format", Needs.STOP,
           queued=lambda screen: screen.changing.next_format()),
    Action("set-value", "p", "Put a new value in it", Needs.STOPPED_PROGRAM,
           at_once=lambda screen: screen.changing.ask_value()),
    TYPE_TO_CONSOLE,
    Action("save-recipe", "S", "Save what you have done as a recipe",
           at_once=lambda screen: screen.saving.ask_recipe()),
    Action("toggle-sass", "a", "Show or hide SASS",
           at_once=lambda screen: screen.reading.toggle_sass()),
    Action("open-file", "o", "Open a file, a function or a kernel",
           at_once=lambda screen: screen.opening.pick(), footer="open", useful=_is_idle),
    Action("edit", "ctrl+e", "Edit the file at this line, in $EDITOR",
           at_once=lambda screen: screen.editing.edit()),
    Action("find-text", "/", "Find text or a line number in the source",
           at_once=lambda screen: screen.reading.ask_search()),
    Action("toggle-names", "x", "Show C++ names in full, or shortened",
           at_once=lambda screen: screen.reading.toggle_names()),
])

_MANY_THREADS: Section[DebuggerScreen] = Section("Many threads", [
    Action("watch-block", "W", "Show an expression in the whole block", Needs.STOP,
           at_once=lambda screen: screen.watching.ask_block_watch()),
    Action("find-threads", "=", "Find the threads where a condition holds", Needs.STOP,
           at_once=lambda screen: screen.watching.ask_condition()),
    Action("filter", "F", "Filter the SMs and warps by state, kernel, block or line",
           at_once=lambda screen: screen.surveying.ask_filter()),
    Action("verdict", "v", "Say why the kernel may hang", Needs.STOP,
           queued=lambda screen: screen.surveying.verdict()),
    Action("show-waits", "V", "Show who waits for whom", Needs.STOP,
           queued=lambda screen: screen.surveying.waits()),
    Action("show-memory", "m", "Show memory as an array", Needs.STOP,
           at_once=lambda screen: screen.arrays.ask_array()),
    Action("compare-array", "C", "Compare that array with a file, another array or the last stop", Needs.STOP,
           at_once=lambda screen: screen.arrays.ask_reference()),
    Action("save-array", "M", "Save that array as .npy, or Log as CSV if it is on show",
           at_once=lambda screen: screen.saving.ask_array_or_log()),
    Action("trace-warp", "A", "Trace this warp: step it, and record each stop", Needs.STOPPED_PROGRAM,
           queued=lambda screen: screen.tracing.trace_warp()),
    Action("replay", "H", "Walk back through the stops so far",
           at_once=lambda screen: screen.tracing.replay()),
])

_REPLAY: Section[ReplayScreen] = Section("In a replay", [
    Action("replay-back", "h", "One step back", other_keys=("left",),
           at_once=lambda screen: screen.move(-1), footer="back"),
    Action("replay-on", "l", "One step on", other_keys=("right",),
           at_once=lambda screen: screen.move(1), footer="on"),
    Action("replay-far-back", "pageup", "100 steps back",
           at_once=lambda screen: screen.move(-100)),
    Action("replay-far-on", "pagedown", "100 steps on",
           at_once=lambda screen: screen.move(100)),
    Action("replay-first", "g", "The first step", other_keys=("home",),
           at_once=lambda screen: screen.go_to(0)),
    Action("replay-last", "G", "The last step", other_keys=("end",),
           at_once=lambda screen: screen.go_to_last(), footer="last"),
    Action("replay-split", "d", "The next split of this warp",
           at_once=lambda screen: screen.go_to_split(), footer="split"),
    Action("replay-verdict", "v", "The next verdict",
           at_once=lambda screen: screen.go_to_verdict(), footer="verdict"),
    Action("replay-next", "n", "The next warp, or finding if the step has several",
           at_once=lambda screen: screen.choose_neighbour(1), footer="warp"),
    Action("replay-previous", "N", "The previous warp or finding",
           at_once=lambda screen: screen.choose_neighbour(-1)),
    Action("replay-close", "q", "Close the replay", other_keys=("escape",),
           at_once=lambda screen: screen.close(), footer="close"),
])

_LOG: Section[LogScreen] = Section("In a log", [
    Action("log-next", "n", "Next finding",
           at_once=lambda screen: screen.move(1), footer="next"),
    Action("log-previous", "N", "Previous finding",
           at_once=lambda screen: screen.move(-1)),
    Action("log-page-down", "pagedown", "Scroll the finding down, or the source if you are in it",
           at_once=lambda screen: screen.turn_page(1), footer="scroll"),
    Action("log-page-up", "pageup", "Scroll it up",
           at_once=lambda screen: screen.turn_page(-1)),
    Action("log-debug", "enter", "Debug it live, with a breakpoint on its line",
           at_once=lambda screen: screen.debug(), footer="debug it live"),
    Action("log-close", "q", "Close the log", other_keys=("escape",),
           at_once=lambda screen: screen.close(), footer="close"),
])

_SCREEN: Section[PaneScreen] = Section("Screen", [
    Action("next-pane", "tab", "Next pane",
           at_once=lambda screen: screen.workspace.cycle(1)),
    Action("previous-pane", "shift+tab", "Previous pane",
           at_once=lambda screen: screen.workspace.cycle(-1)),
    Action("zoom", "z", "Give the pane the whole screen, or give it back",
           at_once=lambda screen: screen.workspace.toggle_zoom()),
    Action("taller", "+", "Make the pane taller, as does dragging a title",
           at_once=lambda screen: screen.workspace.grow(upright=False, by=2)),
    Action("shorter", "-", "Make it shorter",
           at_once=lambda screen: screen.workspace.grow(upright=False, by=-2)),
    Action("wider", ")", "Make it wider, as does dragging its edge",
           at_once=lambda screen: screen.workspace.grow(upright=True, by=4)),
    Action("narrower", "(", "Make it narrower",
           at_once=lambda screen: screen.workspace.grow(upright=True, by=-4)),
    Action("reset-sizes", "0", "Give every pane its usual size",
           at_once=lambda screen: screen.workspace.reset_sizes()),
    Action("select-down", "shift+down", "Select rows. Dragging the mouse selects text, and copies it",
           at_once=lambda screen: screen.select_further(1)),
    Action("select-up", "shift+up", "Select rows upwards",
           at_once=lambda screen: screen.select_further(-1)),
    Action("copy", "y", "Copy the selection, or else the value, line, stack or finding",
           at_once=lambda screen: screen.copy()),
    Action("copy-pane", "Y", "Copy all of the pane",
           at_once=lambda screen: screen.copy_text(screen.workspace.active.whole_text())),
    Action("next-theme", "T", "Next theme",
           at_once=lambda screen: screen.next_theme()),
    Action("palette", "ctrl+p", "Search all commands",
           at_once=lambda screen: screen.show_palette()),
    Action("help", "?", "Help",
           at_once=lambda screen: screen.show_help(), footer="help"),
    Action("quit", "ctrl+q", "Quit",
           at_once=lambda screen: screen.quit(), footer="quit", anywhere=True),
])

# fmt: on

_TO_A_PANE = {"1-9": "Go to that pane; again for its next tab"}
_UP_AND_DOWN = {"Up, Down": "Move or scroll, as do k and j"}
_ON_A_ROW = {
    "Arrows": "Move, as do j, k, Page Up, Page Down, Home and End",
    "Enter": "Open, expand or go to the row",
    "Space": "Enable or disable a breakpoint",
    "Delete": "Remove a breakpoint or a watch",
}

DEBUGGER_KEYS: Keymap[DebuggerScreen] = Keymap(
    [_RUN, _REWIND, _BREAK, _FOCUS, _RANKS, _LOOK, _MANY_THREADS, _SCREEN], _TO_A_PANE | _ON_A_ROW
)
REPLAY_KEYS: Keymap[ReplayScreen] = Keymap([_REPLAY, _SCREEN], _TO_A_PANE | _UP_AND_DOWN)
LOG_KEYS: Keymap[LogScreen] = Keymap([_LOG, _SCREEN], _TO_A_PANE | _UP_AND_DOWN)
KEYMAPS: Sequence[Keymap[Any]] = (DEBUGGER_KEYS, REPLAY_KEYS, LOG_KEYS)
