"""Each GPU, with its kernels."""

from __future__ import annotations

from cudaview.model.gpu import Device, Kernel
from cudaview.model.snapshot import View
from cudaview.text import counted
from cudaview.tui import glyphs
from cudaview.tui.pane import Pane
from cudaview.tui.requests import (
    FocusGpu,
    FocusKernel,
)
from cudaview.tui.rows import Row


class DevicesPane(Pane):
    label = "Devices"
    views = frozenset({View.GPU})

    def _entries(self) -> list[Device | Kernel]:
        entries: list[Device | Kernel] = []
        for device in self.snapshot.devices:
            entries += [device, *(kernel for kernel in self.snapshot.kernels if kernel.device == device.index)]
        return entries

    def build(self) -> list[Row]:
        return [self._device(entry) if isinstance(entry, Device) else self._kernel(entry) for entry in self._entries()]

    def _device(self, device: Device) -> Row:
        sms = [sm for sm in self.snapshot.sms if sm.device == device.index]
        load = counted(sum(sm.resident.bit_count() for sm in sms), "warp") if sms else "idle"
        fault = glyphs.FAULT if any(sm.faulted for sm in sms) else " "
        name = device.name.removeprefix("NVIDIA ")
        return [
            (fault, "faulted"),
            (f"{device.index} ", "muted"),
            (name, ""),
            (f"  {device.architecture}  {load}", "muted"),
        ]

    def _kernel(self, kernel: Kernel) -> Row:
        focus = self.snapshot.focus
        marker = glyphs.FOCUS if focus and focus.kernel == kernel.id else " "
        status = "" if kernel.status == "Active" else f"  {kernel.status.lower()}"
        return [
            (f"  {marker}", "accent"),
            (self.appearance.name(kernel.name), "bold"),
            (kernel.launch, ""),
            (status, "muted"),
        ]

    def current(self) -> int | None:
        kernel = self.snapshot.kernel(self.snapshot.focus.kernel) if self.snapshot.focus else None
        return self._entries().index(kernel) if kernel else None

    def move(self, by: int) -> None:
        # A device's row leads to its kernel's, so moving up must pass over it.
        above = self.cursor - 1
        if by == -1 and above > 0 and isinstance(self._entries()[above], Device):
            by = -2
        super().move(by)

    def moved(self) -> None:
        if not self.rows:
            return
        entry = self._entries()[self.cursor]
        if isinstance(entry, Kernel):
            self.steer(FocusKernel(entry.id))
        elif any(sm.device == entry.index for sm in self.snapshot.sms):
            self.steer(FocusGpu(entry.index))

    def why_empty(self) -> str:
        return self.why_no_thread() or self.snapshot.problems.get("sms") or "The program has not used a GPU yet."
