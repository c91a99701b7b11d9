"""Decides whom to blame when ranks call one collective differently, whichever source shows that."""

from __future__ import annotations

from collections.abc import Collection, Iterable


def odd_ranks(sides: Iterable[Collection[int]], group_size: int | None = None) -> tuple[int, ...]:
    """Gives the ranks outside the side that holds most of the group. If no side does, any of them may be wrong.

    Each side is the ranks that agree. Where the group's size is not known, they are taken to be all of it.
    """
    *fewer, most = sorted(sides, key=len)
    odd = {rank for side in fewer for rank in side}
    has_majority = len(most) > max(group_size or 0, len(odd) + len(most)) / 2
    return tuple(sorted(odd if has_majority else odd | set(most)))
