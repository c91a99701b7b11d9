"""Finds a line again after its file has been edited."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.session.saving.saved_file import Anchor

_AROUND = 3  # lines on each side, not counting blank ones


def _tidy(line: str) -> str:
    return "".join(line.split())


def anchor_at(path: str, lines: Sequence[str], line: int) -> Anchor | None:
    if not 0 < line <= len(lines):
        return None
    before = _neighbours(lines, range(line - 2, -1, -1))
    return Anchor(path, before, _tidy(lines[line - 1]), _neighbours(lines, range(line, len(lines))))


def _neighbours(lines: Sequence[str], indices: range) -> tuple[str, ...]:
    """The nearest first."""
    found: list[str] = []
    for index in indices:
        if len(found) == _AROUND:
            break
        if lines[index].strip():
            found.append(_tidy(lines[index]))
    return tuple(found)


def line_of(anchor: Anchor, lines: Sequence[str], was: int) -> int | None:
    """Where the line is now. None if it has gone, or if several fit as well."""
    if anchor_at(anchor.path, lines, was) == anchor:
        return was
    same = [number for number, text in enumerate(lines, 1) if _tidy(text) == anchor.text]
    fits = {number: _fit(anchor, lines, number) for number in same}
    is_distinct = len(same) == 1 and any(map(str.isalnum, anchor.text))
    best = [number for number in same if fits[number] == max(fits.values())]
    if len(best) == 1 and (fits[best[0]] or is_distinct):
        return best[0]
    # The line itself may have been edited.
    between = [number for number, text in enumerate(lines, 1) if text.strip() and _is_between(anchor, lines, number)]
    return between[0] if len(between) == 1 else None


def _fit(anchor: Anchor, lines: Sequence[str], line: int) -> int:
    now = anchor_at(anchor.path, lines, line)
    assert now
    pairs = [*zip(anchor.before, now.before, strict=False), *zip(anchor.after, now.after, strict=False)]
    return sum(old == new for old, new in pairs)


def _is_between(anchor: Anchor, lines: Sequence[str], line: int) -> bool:
    now = anchor_at(anchor.path, lines, line)
    return bool(now and (now.before[:2], now.after[:2]) == (anchor.before[:2], anchor.after[:2]))
