"""The panes of the debugger's screen, and where each goes for a size of terminal."""

from __future__ import annotations

import math
from collections.abc import Callable

from textual.geometry import Size

from cudaview.model.findings import errors
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.session.session import Session
from cudaview.tui.appearance import Appearance
from cudaview.tui.layout import Group, Part, Plan, across, down, hardware_width, is_small
from cudaview.tui.pane import Pane
from cudaview.tui.panes.breakpoints import BreakpointsPane
from cudaview.tui.panes.devices import DevicesPane
from cudaview.tui.panes.findings import FindingsPane
from cudaview.tui.panes.lanes import LanesPane
from cudaview.tui.panes.log_table import LogPane
from cudaview.tui.panes.logs import ConsolePane, OutputPane
from cudaview.tui.panes.memory import MemoryPane
from cudaview.tui.panes.origin import OriginPane
from cudaview.tui.panes.places import PlacesPane
from cudaview.tui.panes.ranks import RanksPane, alike
from cudaview.tui.panes.sms import SmsPane, sms_per_row
from cudaview.tui.panes.source import SourcePane
from cudaview.tui.panes.stack import StackPane
from cudaview.tui.panes.threads import ThreadsPane
from cudaview.tui.panes.values import ValuesPane
from cudaview.tui.panes.variables import LocalsPane, RegistersPane
from cudaview.tui.panes.waits import WaitsPane
from cudaview.tui.panes.warps import WarpsPane
from cudaview.tui.requests import Send

_USUAL_SM_COUNT = 108  # until a device is known


class DebuggerPanes:
    def __init__(self, appearance: Appearance, send: Send, session: Session, is_job: bool) -> None:
        self.ranks: Group = (RanksPane(appearance, send),) if is_job else ()
        self.source = SourcePane(appearance, send)
        self.devices = DevicesPane(appearance, send)
        self.sms = SmsPane(appearance, send)
        self.warps = WarpsPane(appearance, send)
        self.lanes = LanesPane(appearance, send)
        self.stack = StackPane(appearance, send)
        self.threads = ThreadsPane(appearance, send)
        self.breakpoints = BreakpointsPane(appearance, send)
        self.locals = LocalsPane(appearance, send)
        self.registers = RegistersPane(appearance, send)
        self.output = OutputPane(appearance, send, session.output)
        self.console = ConsolePane(appearance, send, session.console)
        self.findings = FindingsPane(appearance, send)
        self.places = PlacesPane(appearance, send)
        self.waits = WaitsPane(appearance, send)
        self.values = ValuesPane(appearance, send)
        self.memory = MemoryPane(appearance, send)
        self.log_table = LogPane(appearance, send, session.log)
        self.origin = OriginPane(appearance, send)

        self._gpu: Group = (self.devices, self.sms, self.warps, self.lanes)
        self._calls: Group = (self.stack, self.threads, self.breakpoints)
        self._data: Group = (self.locals, self.registers)
        self._reports: Group = (
            self.output,
            self.console,
            self.findings,
            self.waits,
            self.places,
            self.values,
            self.memory,
            self.log_table,
            self.origin,
        )
        self.numbered: list[Group] = [
            *((pane,) for pane in self._gpu),
            (self.source,),
            self._data,
            self._calls,
            self._reports,
        ]
        if is_job:
            self.numbered.append(self.ranks)

        # The layout follows the last stop, so that it keeps still while the program runs.
        self._on_gpu: bool | None = None  # whether that stop had a kernel; None before the first
        self._has_error = False
        self._device_rows, self._rank_rows = 2, 1
        self._sm_count = _USUAL_SM_COUNT
        self._warp_rows = self._variable_rows = 0
        self.front_of: Callable[[Group], Pane] = lambda group: group[0]  # the workspace knows

    @property
    def views(self) -> set[View]:
        """The parts of a snapshot that are on show. The header and the layout always need the first two."""
        return {View.GPU, View.SOURCE}.union(*(pane.views for panes in self.numbered for pane in panes if pane.display))

    def fit_to(self, snapshot: Snapshot) -> None:
        if snapshot.job:  # it only grows, so that the panes below keep still
            self._rank_rows = max(self._rank_rows, min(len(snapshot.job.ranks), 3), len(alike(snapshot.job.ranks)))
        if snapshot.phase is Phase.STOPPED and (snapshot.frames or snapshot.devices):
            self._on_gpu = bool(snapshot.sms) or snapshot.is_dump
            self._has_error = bool(snapshot.fault or errors(snapshot.findings))
            self._device_rows = len(snapshot.devices) + len(snapshot.kernels)
            self._sm_count = max((device.sm_count for device in snapshot.devices), default=_USUAL_SM_COUNT)
            self._warp_rows = max(self._warp_rows, len(snapshot.warps))
            listed = len(snapshot.variables) + len(snapshot.arguments) + 4 * bool(snapshot.arguments)
            self._variable_rows = max(self._variable_rows, listed + 2 * len(snapshot.watches))

    @property
    def _shows_a_table(self) -> bool:
        return self.front_of(self._reports) in (self.memory, self.log_table, self.values, self.origin)

    def plan(self, size: Size) -> Plan:
        if self._on_gpu and not is_small(size):
            return self._large_for_gpu(size)
        return self._under_ranks(self._without_a_gpu_column(size), size)

    def _under_ranks(self, plan: Plan, size: Size) -> Plan:
        rows = min(self._rank_rows, 2 if is_small(size) else size.height // 5)
        return down(Part(self.ranks, cells=1 + rows), Part(plan)) if self.ranks else plan

    def _without_a_gpu_column(self, size: Size) -> Plan:
        if self._on_gpu is None:
            return self._at_first(size)
        if is_small(size):
            return self._small_for_gpu() if self._on_gpu else self._small_for_host()
        return self._large_for_host()

    def _at_first(self, size: Size) -> Plan:
        # Before the first stop, the panes that would only say so are tabs behind the breakpoints.
        idle = (self.breakpoints, self.stack, self.threads, *self._data, *self._gpu)
        below = across(Part(self._reports, share=0.55 if is_small(size) else 0.62), Part(idle))
        return down(Part((self.source,), share=0.75), Part(below))

    def _small_for_host(self) -> Plan:
        state = across(Part(self._data, share=0.55), Part((*self._calls, *self._gpu)))
        source, rest = (0.25, 0.15) if self._shows_a_table else (0.5, 0.25)
        return down(Part((self.source,), share=source), Part(state, share=rest), Part(self._reports))

    def _small_for_gpu(self) -> Plan:
        """Findings get the whole width for an error, so that a fault's line and its sentence show together."""
        hardware, thread = Part((self.warps, self.sms, self.devices), cells=44), (*self._data, *self._calls)
        below: Plan = self._reports
        if self._shows_a_table:
            above = across(Part((self.source,), share=0.6), Part((*thread, *self._gpu)))
            return down(Part(above, share=0.35), Part(below))
        if self._has_error:
            middle = across(hardware, Part((self.lanes, *thread)))
        else:
            middle, below = across(hardware, Part((self.lanes,))), across(Part(self._reports, cells=44), Part(thread))
        return down(Part((self.source,), share=0.45), Part(middle, share=0.25), Part(below))

    def _large_for_host(self) -> Plan:
        code = down(Part((self.source,), share=0.45 if self._shows_a_table else 0.72), Part(self._reports))
        state = down(
            Part(self._data, share=0.45),
            Part((self.stack,), share=0.3),
            Part((self.threads, self.breakpoints, *self._gpu)),
        )
        return across(Part(code, share=0.62), Part(state))

    def _large_for_gpu(self, size: Size) -> Plan:
        hardware = down(
            Part((self.devices,), cells=1 + max(2, min(self._device_rows, size.height // 6))),
            Part((self.sms,), cells=self._sm_map_height(size, most=7)),
            Part((self.warps,), cells=2 + max(2, min(self._warp_rows, size.height // 3))),
            Part((self.lanes,)),
        )
        state = across(Part(self._data, share=0.52), Part(self._calls))
        variables = min(max(0.2, (1 + self._variable_rows) / size.height), 0.2 if self._shows_a_table else 0.33)
        source = (0.52 if self._shows_a_table else 0.72) - variables
        rest = down(Part((self.source,), share=source), Part(state, share=variables), Part(self._reports))
        return across(Part(self._under_ranks(hardware, size), cells=hardware_width(size)), Part(rest))

    def _sm_map_height(self, size: Size, most: int) -> int:
        return 1 + min(math.ceil(self._sm_count / sms_per_row(hardware_width(size))), most)
