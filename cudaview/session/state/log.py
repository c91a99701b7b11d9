"""The rows that log points have given in this run."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.machine.local import private
from cudaview.model.gpu import Focus
from cudaview.model.numbers import number_in
from cudaview.model.program import Breakpoint

MOST_ROWS = 200_000
MESSAGE = "message"  # the column of a log point that has no expression in braces


class LogRow(NamedTuple):
    point: Breakpoint
    values: Mapping[str, str]  # by expression. A reason for having no value is in angle brackets.
    focus: Focus | None = None  # None on the host
    launch: int | None = None


class Log:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.rows: list[LogRow] = []
        self.is_cut = False  # threads have passed since it became full

    def of(self, identities: Collection[object]) -> list[LogRow]:
        """Gives the rows of some log points."""
        points = {row.point.number: row.point for row in self.rows}
        wanted = {number for number, point in points.items() if point.as_request.identity in identities}
        return [row for row in self.rows if row.point.number in wanted]

    @property
    def room(self) -> int:
        return MOST_ROWS - len(self.rows)


def columns_of(rows: Sequence[LogRow]) -> list[str]:
    by_message = {row.point.message: row.values for row in rows}
    return list({name: None for values in by_message.values() for name in values})


def write_csv(path: Path, ranks: Mapping[int | None, Sequence[LogRow]]) -> None:
    """Writes the rows of each rank, or under None those of a lone process. The file appears only once it is whole."""
    names, has_ranks = columns_of([row for rows in ranks.values() for row in rows]), None not in ranks
    axes = [f"{name}_{axis}" for name in ("block", "thread") for axis in "xyz"]
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with open(partial, "w", newline="", encoding="utf-8", errors="replace", opener=private) as file:
            table = csv.writer(file)
            table.writerow([*["rank"] * has_ranks, "at", "launch", *axes, *map(_as_text, names)])
            for rank, rows in ranks.items():
                for point, values, focus, launch in rows:
                    where = [*focus.block, *focus.thread] if focus else [""] * len(axes)
                    cells = (_cell(values.get(name, "")) for name in names)
                    table.writerow([*[rank] * has_ranks, _as_text(point.short_place), launch, *where, *cells])
        partial.replace(path)
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def _cell(text: str) -> object:
    number = number_in(text)
    if number is None or text.endswith('"'):
        return _as_text(text)
    return number if math.isnan(number) or not text.startswith("0x") else text.partition(" ")[0]


def _as_text(text: str) -> str:
    """A spreadsheet would run what starts like a formula."""
    return f"'{text}" if re.match(r"[-=+@\t\r]", text) else text
