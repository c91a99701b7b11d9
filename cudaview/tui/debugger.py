# mypy: enable-error-code="exhaustive-match"
"""The main screen. It wires a session to the panes, and the keys to the commands."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import ComposeResult
from textual.timer import Timer

from cudaview.model.findings import errors
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.session.job.job import Job
from cudaview.session.session import Session
from cudaview.trace.timeline import Timeline
from cudaview.tui import actions, requests, status
from cudaview.tui.actions import Action
from cudaview.tui.activity import Activity
from cudaview.tui.appearance import Appearance
from cudaview.tui.commands.arrays import Arrays
from cudaview.tui.commands.breaking import Breaking
from cudaview.tui.commands.changing import Changing
from cudaview.tui.commands.editing import Editing
from cudaview.tui.commands.ending import Ending
from cudaview.tui.commands.focusing import Focusing
from cudaview.tui.commands.opening import Opening
from cudaview.tui.commands.ranks import ChoosingRanks
from cudaview.tui.commands.reading import ReadingSource
from cudaview.tui.commands.restarting import Restarting
from cudaview.tui.commands.rewinding import Rewinding
from cudaview.tui.commands.running import Running
from cudaview.tui.commands.saving import Saving
from cudaview.tui.commands.surveying import Surveying
from cudaview.tui.commands.tracing import Tracing
from cudaview.tui.commands.typing import Typing
from cudaview.tui.commands.watching import Watching
from cudaview.tui.debugger_panes import DebuggerPanes
from cudaview.tui.front_pane import FrontPane
from cudaview.tui.key_queue import Background, KeyQueue
from cudaview.tui.prompt import Prompt, Question
from cudaview.tui.rows import Row
from cudaview.tui.saved_layout import layout_of, restore_layout
from cudaview.tui.screen import PaneScreen, key_of

BRIEF_RUN = 0.2  # seconds; a step that ends sooner never blanks the panes
_TICK = 1 / 15  # seconds between looks at the program's output
_GATHERING = 0.01  # seconds
_MOST_COMPLETIONS = 40


class DebuggerScreen(PaneScreen):
    has_program = True

    def __init__(
        self, appearance: Appearance, job: Job, timeline: Timeline | None, guidance: str, in_recipe: bool
    ) -> None:
        # `guidance` is shown under the source, to say what to do first. A recipe goes on once its screen closes.
        super().__init__(appearance, header_height=2)
        session = self._shown = job.session
        self.job, self._guidance = job, guidance
        self._saved = session.saved
        self.panes = DebuggerPanes(appearance, self.receive, session, job.has_ranks)
        self.set_up(self.panes.source, self.panes.numbered, self.panes.plan, actions.DEBUGGER_KEYS)
        self.panes.front_of = self.workspace.front_of
        restore_layout(self.workspace, session.saved.layout)
        self._front = FrontPane(self.workspace, self.panes)
        self.prompt = Prompt(session.saved, self._prompt_closed, self._list_completions)
        self.queue = KeyQueue(self, lambda: self.session.until(lambda snapshot: True), job.mirroring)
        self.background = Background(self)

        # The table of actions calls these. mypy reads it first, and so cannot infer their types.
        self.arrays: Arrays = Arrays(self)
        self.breaking: Breaking = Breaking(self)
        self.changing: Changing = Changing(self)
        self.choosing_ranks: ChoosingRanks = ChoosingRanks(self)
        self.editing: Editing = Editing(self)
        self.ending: Ending = Ending(self, quit_ends_session=not in_recipe)
        self.opening: Opening = Opening(self)
        self.focusing: Focusing = Focusing(self)
        self.reading: ReadingSource = ReadingSource(self)
        self.restarting: Restarting = Restarting(self)
        self.rewinding: Rewinding = Rewinding(self)
        self.running: Running = Running(self)
        self.saving: Saving = Saving(self)
        self.surveying: Surveying = Surveying(self)
        self.tracing: Tracing = Tracing(self, timeline)
        self.typing: Typing = Typing(self)
        self.watching: Watching = Watching(self)

        self._undo = contextlib.ExitStack()  # a recipe may go on without the screen
        self._blanking: Timer | None = None
        self._activity = Activity()
        self._ranks_have_changed = False

    @property
    def session(self) -> Session:
        """That of the rank in focus."""
        return self.job.session

    def compose(self) -> ComposeResult:
        yield from (self.header, self.workspace, self.notice, self.prompt, self.footer, self.long_message, self.overlay)

    def begin(self) -> None:
        # The session's tasks began before the app, and Textual's timers need the app's context.
        job, context = self.job, contextvars.copy_context()
        job.listeners.append(listener := lambda: context.run(self._on_change))
        self._undo.callback(job.listeners.remove, listener)
        self._undo.callback(setattr, job, "accepts", job.accepts)
        self._undo.callback(job.diagnose_every_stop, False)
        job.accepts = self.ending.ask
        self.show(job.snapshot)
        self.arrays.show_bundled()
        job.diagnose_every_stop(True)
        self.set_interval(_TICK, self._tick)

    def on_unmount(self) -> None:
        self._undo.close()

    # Snapshots to the screen

    def _on_change(self) -> None:
        """Shows the news. Many ranks change at once, and are drawn once."""
        if not self.job.has_ranks:
            self._show_session()
        elif not self._ranks_have_changed:
            self._ranks_have_changed = True
            asyncio.get_running_loop().call_later(_GATHERING, self._show_session)

    def _show_session(self) -> None:
        self._ranks_have_changed = False
        if self._shown is self.session:
            self._take_snapshot(self.job.snapshot)
        elif self.app.is_running:
            if not self.session.latest.rewind:
                self.run_worker(self._shown.show({View.SOURCE}))
            if self.session.latest.rewind or self._shown.latest.rewind:
                self.arrays.take_over()
            self._shown = self.session
            self.panes.console.use(self.session.console)
            self.panes.log_table.use(self.session.log)
            self.panes.source.follow_again()
            self.update_views()
            self._show_guarded(self.job.snapshot)

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        if not self.app.is_running:
            return
        if snapshot.phase is Phase.RUNNING and self.workspace.snapshot.phase is not Phase.RUNNING:
            self._activity.start_again()
            if not self._blanking:
                self._blanking = self.set_timer(BRIEF_RUN, lambda: self._show_guarded(self.job.snapshot))
        else:
            self._show_guarded(snapshot)

    def _show_guarded(self, snapshot: Snapshot) -> None:
        with self.telling_errors():
            self.show(snapshot)

    def show(self, snapshot: Snapshot) -> None:
        if self._blanking:
            self._blanking.stop()
            self._blanking = None
        self.panes.fit_to(snapshot)
        if snapshot.rewind and not self.panes.memory.array:
            self.arrays.take_over()
        before = self.workspace.snapshot
        super().show(snapshot)
        self._front.after_snapshot(before, snapshot, is_typing=bool(self.prompt.question))

    def _tick(self) -> None:
        with self.telling_errors():
            for session in self.job.sessions.values():
                if bug := session.take_bug():
                    self.report_bug(bug)
            if self._activity.note(self._work_under_way()):
                self.show_bars()
            self.surveying.show_progress()
            self._front.after_output(self.session.latest)

    def _work_under_way(self) -> str:
        session = self.session
        if session.latest.phase in (Phase.LOADING, Phase.RUNNING):
            return "waiting"
        if not (session.up_to_date and session.snapshot.complete):
            return "reading the stop"
        if session.is_diagnosing:
            return "counting threads"
        return "working" if session.busy or self.background.is_running else ""

    def header_rows(self, width: int) -> list[Row]:
        return status.header_rows(self.workspace.snapshot, self.appearance, self._activity.sign, width)

    def hint(self) -> Row:
        if self.surveying.progress:
            return [(self.surveying.progress, "accent")]
        if self.workspace.snapshot.phase is Phase.RUNNING:
            return [(f"Running. {self.appearance.key('interrupt')} interrupts.", "accent")]
        advice = self._way_to_the_suspect() or self._guidance
        if advice and self.workspace.active is self.panes.source:
            return [(advice, "accent")]
        return super().hint()

    def _way_to_the_suspect(self) -> str:
        """Says how to reach the guilty lane, until the focus is there."""
        snapshot = self.workspace.snapshot
        at, suspect = snapshot.focus, snapshot.suspect
        if not suspect or (at and at.seat == suspect):
            return ""
        where = f"lane {suspect.lane} of warp {suspect.warp} on SM {suspect.sm}"
        return f"{self.appearance.key('go-to-fault')} goes there: {where}."

    def show_hint(self) -> None:
        self.notice.display = bool(self.message) or not self.prompt.question
        super().show_hint()

    @property
    def lines_below_panes(self) -> int:
        return 3 if self.prompt.question else 2

    # Keys and requests to commands

    async def take_key(self, event: events.Key) -> bool:
        if self.prompt.question and not self.find_anywhere_action(key_of(event)):
            await self.prompt.take_key(event)
        elif event.key == "escape" and self.surveying.is_counting:
            self.surveying.stop_counting()
        elif event.key == "escape" and self.background.is_running:
            self.background.cancel()
        else:
            return await super().take_key(event)
        return True

    async def point(self, event: events.MouseEvent) -> bool:
        if self.prompt.question and not self.overlay.dialog and self.prompt.region.contains(event.x, event.y):
            return False  # the prompt's own widget moves its cursor
        return await super().point(event)

    def perform(self, action: Action[DebuggerScreen]) -> None:
        if work := action.queued:
            self.queue.add(lambda: self._perform_queued(action, work))
        elif action.at_once:
            with self.telling_errors():
                self._check_needs(action)
                action.at_once(self)

    async def _perform_queued(
        self, action: Action[DebuggerScreen], work: Callable[[DebuggerScreen], Awaitable[None]]
    ) -> None:
        self._check_needs(action)  # only now, since the commands ahead of it may have changed the answer
        await work(self)

    def _check_needs(self, action: Action[DebuggerScreen]) -> None:
        if self.job.has_ranks and action.moves_ranks:
            return
        if refused := action.needs.refusal(self.session.latest):
            raise refused

    def serve(self, request: requests.Request) -> None:
        session, queue = self.session, self.queue
        match request:
            case requests.FocusGpu(device, sm, warp, lane):
                queue.add_focus_move(lambda: session.focus.to_hardware(device, sm, warp, lane))
            case requests.FocusRank(rank):
                queue.add_focus_move(lambda: self.choosing_ranks.go_to(rank))
            case requests.FocusKernel(kernel):
                queue.add_focus_move(lambda: session.focus.to_thread(kernel=kernel))
            case requests.FocusThread(at):
                queue.add_focus_move(lambda: session.focus.to_thread(at.block, at.thread, at.kernel))
            case requests.FocusHostThread(thread):
                queue.add_focus_move(lambda: session.focus.to_host(thread))
            case requests.FocusFrame(level):
                queue.add_focus_move(lambda: session.focus.to_frame(level))
            case requests.FocusNeighbourLane(forwards):
                self.perform(actions.NEXT_LANE if forwards else actions.PREVIOUS_LANE)
            case requests.ShowPlace(place):
                queue.add(lambda: self.reading.show_place(place))
            case requests.GoToRole(role):
                queue.add(lambda: self.surveying.go_to_role(role))
            case requests.GoToValue(node):
                queue.add(lambda: self.job.rewinding.current.go_to(node))
            case requests.OpenValue(row, node):
                queue.add(lambda: self.rewinding.open_value(row, node))
            case requests.ToggleBreakpoint():
                self.perform(actions.TOGGLE_BREAKPOINT)
            case requests.ToggleBreakOnLaunch():
                self.perform(actions.TOGGLE_BREAK_ON_LAUNCH)
            case requests.ToggleBreakOnFailedCalls():
                self.perform(actions.TOGGLE_BREAK_ON_FAILED_CALLS)
            case requests.DeleteBreakpoint(number):
                queue.add(lambda: session.breakpoints.delete(number))
            case requests.EnableBreakpoint(number, on):
                queue.add(lambda: session.breakpoints.enable(number, on))
            case requests.Expand(variable, on):
                queue.add(lambda: session.values.expand(variable, on))
            case requests.Unwatch(expression):
                queue.add(lambda: session.values.watch(expression, on=False))
            case requests.ReadMemory():
                self.arrays.read_pages()
            case requests.ReadAccesses():
                self.watching.read_accesses()
            case requests.TypeToProgram():
                self.perform(actions.TYPE_TO_PROGRAM)
            case requests.TypeToConsole():
                self.perform(actions.TYPE_TO_CONSOLE)
            case requests.UpdateViews():
                self.update_views()
                self._saved.keep_layout(layout_of(self.workspace))
            case requests.ShowPane() | requests.UpdateHint() | requests.ReportBug() | requests.ShowFinding():
                pass  # every screen serves the first three, and no pane here sends the last

    # For the commands

    def update_views(self) -> None:
        self.run_worker(self.session.show(self.panes.views))

    def start_beside(self, work: Callable[[], Awaitable[None]]) -> None:
        """Starts work that must not wait its turn, since the command ahead may be one that never ends."""

        async def run() -> None:
            with self.telling_errors():
                await work()

        self.run_worker(run())

    def ask(self, question: Question) -> None:
        self.prompt.open(question)
        self.show_hint()

    def quit(self) -> None:
        self.ending.quit()

    def _prompt_closed(self) -> None:
        self.typing.drop_open_block()
        self.workspace.give_focus()
        self.show_hint()
        if self.panes.findings.unseen and errors(self.session.conclusions):
            self._front.show_findings()

    def _list_completions(self, matches: list[str]) -> None:
        if len(matches) < 2:
            return
        in_console = self.workspace.active is self.panes.console
        words_so_far = matches[0].rpartition(" ")[0] if in_console else ""
        endings = (match.removeprefix(words_so_far).strip() for match in matches[:_MOST_COMPLETIONS])
        self.tell("  ".join(ending.rpartition("/")[2] for ending in endings))
