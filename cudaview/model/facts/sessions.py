"""Facts about a session whose cuda-gdb has failed."""

from __future__ import annotations

from cudaview.model.claims import Fact


class CarryingOut(Fact, frozen=True):
    command: str


class TrafficKept(Fact, frozen=True):
    path: str
