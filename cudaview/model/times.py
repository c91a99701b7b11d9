"""A time as a log gives it, which may lack its year and its zone."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

LEAP_YEAR = 2000  # stands in for a year that is not given
_EPOCH, _YEAR = datetime(1970, 1, 1), 366 * 86400
_DRIFT, _HALF_HOUR, _ZONES = 600, 1800, 15 * 3600  # seconds


class Stamp(NamedTuple):
    seconds: float  # since 1970, as if its clock were in UTC
    has_year: bool = True
    has_zone: bool = False

    @classmethod
    def of(cls, clock: datetime, has_year: bool = True, has_zone: bool = False) -> Stamp:
        return cls((clock - _EPOCH).total_seconds(), has_year, has_zone)

    @property
    def clock(self) -> datetime:
        return _EPOCH + timedelta(seconds=int(self.seconds))

    def since(self, other: Stamp) -> float:
        """Gives the seconds from another time. Without both years, they are taken to be as near as they can be."""
        if self.has_year and other.has_year:
            return self.seconds - other.seconds
        ours, theirs = (stamp.clock.replace(year=LEAP_YEAR) for stamp in (self, other))
        return ((ours - theirs).total_seconds() + _YEAR / 2) % _YEAR - _YEAR / 2

    def outside(self, span: Sequence[Stamp]) -> float:
        """Gives the seconds before a span, as a negative number, or after it. It is 0 if the clocks may only differ."""
        before, after = self.since(span[0]), self.since(span[-1])
        gap = before if before < 0 else max(after, 0)
        return gap if abs(gap) > (_DRIFT if self.has_zone and span[0].has_zone else _ZONES) else 0

    def coincides(self, other: Stamp) -> bool:
        """Tells whether two times may be one moment, on clocks that are in any zones."""
        gap = abs(self.since(other))
        return not self.outside([other]) and min(gap % _HALF_HOUR, -gap % _HALF_HOUR) < _DRIFT / 4

    def __str__(self) -> str:
        """As ISO 8601 has it, with a dash for a missing year."""
        text = self.clock.isoformat() + "Z" * self.has_zone
        return text if self.has_year else f"-{text[4:]}"
