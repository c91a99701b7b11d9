"""Where each group of panes goes, for a size of terminal. A group's panes share its place as tabs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from textual.geometry import Region

Group = tuple[str, ...]


class Split(NamedTuple):
    across: bool
    parts: tuple[tuple[int | float, Group | Split], ...]  # an int is cells, and a float a share of what is left


def _across(*parts: tuple[int | float, Group | Split]) -> Split:
    return Split(True, parts)


def _down(*parts: tuple[int | float, Group | Split]) -> Split:
    return Split(False, parts)


_SOURCE, _LOGS = ("source",), ("output", "console", "findings", "places", "values", "memory")
_DATA, _CALLS = ("locals", "registers"), ("stack", "threads", "breakpoints")
_GPU = ("devices", "sms", "warps", "lanes")


def arrange(width: int, height: int, on_gpu: bool | None, device_rows: int, sm_count: int) -> dict[Group, Region]:
    """`on_gpu` is whether the last stop had a kernel, or None before the first. If not, the host gets the room."""
    return dict(_placed(_plan(width, height, on_gpu, device_rows, sm_count), Region(0, 0, width, height)))


def sms_per_row(width: int) -> int:
    """In groups of 12, after a label."""
    return max(1, (width - 4) // 13) * 12


def _plan(width: int, height: int, on_gpu: bool | None, device_rows: int, sm_count: int) -> Split:
    small = width < 110 or height < 28
    if on_gpu is None and small:
        return _down((0.75, _SOURCE), (0.25, (*_LOGS, *_CALLS, *_DATA, *_GPU)))
    if on_gpu is False and small:
        below = _across((0.5, _CALLS), (0.5, (*_DATA, *_GPU)))
        return _down((0.6, (*_SOURCE, *_LOGS)), (0.4, below))
    if on_gpu is False:
        code = _down((0.7, _SOURCE), (0.3, _LOGS))
        state = _down((0.3, ("stack",)), (0.4, _DATA), (0.3, ("threads", "breakpoints", *_GPU)))
        return _across((0.55, code), (0.45, state))

    left = 44 if width < 110 else 56 if width >= 160 else 48
    map_rows = 1 + min(-(-sm_count // sms_per_row(left)), 4 if small else 7)
    if small:
        hardware = _down((map_rows, ("sms", "devices")), (1.0, ("warps",)))
        thread = _down((0.5, ("lanes",)), (0.5, ("locals", "stack", "registers", "threads", "breakpoints")))
        return _down((0.42, (*_SOURCE, *_LOGS)), (0.58, _across((left, hardware), (1.0, thread))))
    devices = 1 + max(2, min(device_rows, height // 6))
    hardware = _down((devices, ("devices",)), (map_rows, ("sms",)), (0.45, ("warps",)), (0.55, ("lanes",)))
    if width < 150:
        rest = _down((0.45, _SOURCE), (0.28, _across((0.55, _DATA), (0.45, _CALLS))), (0.27, _LOGS))
    else:
        rest = _down((0.74, _across((0.66, _SOURCE), (0.34, _down((0.3, _CALLS), (0.7, _DATA))))), (0.26, _LOGS))
    return _across((left, hardware), (1.0, rest))


def _placed(plan: Group | Split, region: Region) -> Iterator[tuple[Group, Region]]:
    if not isinstance(plan, Split):
        yield plan, region
        return
    whole = region.width if plan.across else region.height
    spare = max(0, whole - sum(size for size, _ in plan.parts if isinstance(size, int)))
    start = 0
    for number, (size, part) in enumerate(plan.parts, 1):
        cells = whole - start if number == len(plan.parts) else size if isinstance(size, int) else round(size * spare)
        cells = max(0, min(cells, whole - start))
        x, y, width, height = region
        yield from _placed(
            part, Region(x + start, y, cells, height) if plan.across else Region(x, y + start, width, cells)
        )
        start += cells
