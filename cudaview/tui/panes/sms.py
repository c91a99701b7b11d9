"""A map of a GPU's SMs."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

from cudaview.model.gpu import Device, Sm
from cudaview.model.snapshot import Snapshot, View
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    FocusGpu,
)
from cudaview.tui.rows import Piece, Row

_LABEL = 4  # columns before the first cell
_GROUP = 12  # cells, between spaces


def sms_per_row(width: int) -> int:
    """As many whole groups as fit."""
    return max(1, (width - _LABEL) // (_GROUP + 1)) * _GROUP


class SmsPane(Pane):
    """One cell for each SM of a device."""

    label = "SMs"
    views = frozenset({View.GPU})
    selected = 0
    _sms: tuple[Sm, ...] = ()

    def _device(self) -> Device | None:
        shown = self.snapshot.warps[0].device if self.snapshot.warps else 0
        return next((device for device in self.snapshot.devices if device.index == shown), None)

    def _busy(self) -> dict[int, Sm]:
        """The SMs that hold warps, each with only the warps that pass the filter."""
        device = self._device()
        busy = {sm.index: sm for sm in self._sms if device and sm.device == device.index}
        if (seats := self.appearance.filter.seats(self.snapshot.groups)) is None:
            return busy
        masks: defaultdict[tuple[int, int], int] = defaultdict(int)
        for seat in seats:
            masks[seat.device, seat.sm] |= 1 << seat.warp
        kept = {}
        for sm in busy.values():
            if mask := masks[sm.device, sm.index]:
                kept[sm.index] = replace(
                    sm, resident=mask, faulted=sm.faulted & mask, at_breakpoint=sm.at_breakpoint & mask
                )
        return kept

    def show(self, snapshot: Snapshot) -> None:
        # Faults and breakpoints come last. Waiting for them keeps the map from blinking at each step.
        if snapshot.complete or not snapshot.sms or not self._sms:
            self._sms = snapshot.sms
        if snapshot.warps and not self.steering:
            self.selected = snapshot.warps[0].sm
        super().show(snapshot)

    def build(self) -> list[Row]:
        device, busy, per_row = self._device(), self._busy(), sms_per_row(self.columns)
        if not device or not busy:
            return []
        rows = []
        for first in range(0, device.sm_count, per_row):
            row: Row = [(f"{first:>3}", "muted")]
            for index in range(first, min(first + per_row, device.sm_count)):
                glyph, roles = _cell(busy.get(index), device)
                if index % _GROUP == 0:
                    row.append((" ", ""))
                if index == self.selected:
                    glyph, roles = ("▾", "accent reverse") if glyph in glyphs.OCCUPANCY else (glyph, f"{roles} reverse")
                row.append((glyph, roles))
            rows.append(row)
        return rows

    def current(self) -> int:
        return self.selected // sms_per_row(self.columns)

    def _select(self, wanted: int, direction: int = 0) -> None:
        """Goes to the busy SM nearest to the one wanted. With a direction, only those on that side count."""
        candidates = [index for index in self._busy() if not direction or (index - self.selected) * direction > 0]
        if candidates and (device := self._device()):
            self.selected = min(candidates, key=lambda index: abs(index - wanted))
            self.rows = self.build()
            self.put_cursor(self.current())
            self.steer(FocusGpu(device.index, self.selected))

    def move(self, by: int) -> None:
        self._select(self.selected + by * sms_per_row(self.columns), by)

    def move_sideways(self, direction: int) -> None:
        self._select(self.selected + direction, direction)

    def activate(self) -> None:
        self._select(self.selected)

    def clicked(self, column: int) -> None:
        offset = max(0, column - _LABEL)
        self._select(self.cursor * sms_per_row(self.columns) + offset - offset // (_GROUP + 1))

    def subtitle(self) -> Row:
        device, busy = self._device(), self._busy()
        if not device or not busy:
            return []
        faulted = sum(bool(sm.faulted) for sm in busy.values())
        row: Row = [(f"{len(busy)} of {device.sm_count} busy", "muted")]
        if self.appearance.filter.seats(self.snapshot.groups) is not None:
            row = [(f"{len(busy)} of {device.sm_count}: {self.appearance.filter.text}", "warning")]
        return [*row, (f" {glyphs.FAULT} {faulted}", "faulted")] if faulted else row

    def hint(self) -> Row:
        return [
            (glyphs.OCCUPANCY[1:], "occupancy"),
            (" few to all warp slots in use  ", "muted"),
            ("· idle  ", "muted"),
            (glyphs.BREAKPOINT, "breakpoint"),
            (" at a breakpoint  ", "muted"),
            (glyphs.FAULT, "faulted"),
            (" faulted", "muted"),
        ]

    def why_empty(self) -> str:
        return "No SM passes the filter. F changes it." if self.snapshot.sms else self.why_no_gpu()


def _cell(sm: Sm | None, device: Device) -> Piece:
    if not sm:
        return glyphs.OCCUPANCY[0], "exited"
    if sm.faulted:
        return glyphs.FAULT, "faulted"
    if sm.at_breakpoint:
        return glyphs.BREAKPOINT, "breakpoint"
    share = min(1.0, sm.resident.bit_count() / max(1, device.warps_per_sm))
    return glyphs.OCCUPANCY[math.ceil(share * (len(glyphs.OCCUPANCY) - 1))], "occupancy"
