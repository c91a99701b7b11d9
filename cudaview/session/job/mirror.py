"""Repeats in one rank what the user has set in another."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from cudaview.model.program import BreakpointRequest
from cudaview.session.session import Session


class Settings(NamedTuple):
    breakpoints: tuple[BreakpointRequest, ...]
    watches: tuple[str, ...]
    on_launch: bool
    on_failed_calls: bool
    moves: int

    @classmethod
    def of(cls, session: Session) -> Settings:
        latest = session.latest
        requests = tuple(breakpoint.as_request for breakpoint in latest.breakpoints)
        watches = tuple(session.values.watches)
        return cls(requests, watches, latest.break_on_launch, latest.break_on_failed_calls, session.moves)


async def follow(session: Session, before: Settings, after: Settings, with_breakpoints: bool) -> None:
    for expression in set(before.watches) - set(after.watches):
        await session.values.watch(expression, on=False)
    if after.watches != before.watches and after.watches and after.watches[-1] not in session.values.watches[-1:]:
        await session.values.watch(after.watches[-1])
    # While a rank moves, cuda-gdb itself deletes a temporary breakpoint, and counts down what it ignores.
    if not with_breakpoints or before.moves != after.moves:
        return
    gone = {replace(request, ignore=0) for request in before.breakpoints if request not in after.breakpoints}
    for breakpoint in session.latest.breakpoints:
        if replace(breakpoint.as_request, ignore=0) in gone:
            await session.breakpoints.delete(breakpoint.number)
    for request in after.breakpoints:
        if request not in before.breakpoints and request not in Settings.of(session).breakpoints:
            await session.breakpoints.insert(request)
    if before.on_launch != after.on_launch:
        await session.breakpoints.stop_at_launches(after.on_launch)
    if before.on_failed_calls != after.on_failed_calls:
        await session.breakpoints.stop_at_failed_calls(after.on_failed_calls)
