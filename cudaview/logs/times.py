"""Reads the time at the start of a line."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from cudaview.model.times import LEAP_YEAR, Stamp

MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_REACH = 160  # characters
_CLOCK = re.compile(r"(?<!\d)(\d\d):(\d\d):(\d\d)(?:[.,]\d{1,9})?(?P<zone>Z|[+-]\d\d:?\d\d)?(?: (?P<year>20\d\d)\])?")
_DATE = re.compile(
    r"(?:(?P<year>20\d\d)[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T_ ]"
    r"|(?:\b[IWEF](?P<month2>\d\d?)(?P<day2>\d\d)"  # glog, and PyTorch's own
    r"|(?<![\d/-])(?P<month3>\d\d)-(?P<day3>\d\d)"  # vLLM
    rf"|(?P<name>{MONTHS}) {{1,2}}(?P<day4>\d\d?)) )$"
)
_SINCE_1970 = re.compile(r"\[(1\d{9})\.\d{1,9}\]")


def time_in(text: str) -> Stamp | None:
    """Gives the first time that has a date. A clock alone cannot be told from a duration."""
    if not (clock := _CLOCK.search(text, 0, _REACH)):
        seconds = _SINCE_1970.search(text, 0, _REACH)
        return Stamp(float(seconds[1]), has_zone=True) if seconds else None
    if not (date := _DATE.search(text, max(0, clock.start() - 12), clock.start())):
        return None
    year, zone = date["year"] or clock["year"], clock["zone"] or ""
    month = MONTHS.index(date["name"]) // 4 + 1 if date["name"] else date["month"] or date["month2"] or date["month3"]
    day = date["day"] or date["day2"] or date["day3"] or date["day4"]
    try:
        time = datetime(int(year or LEAP_YEAR), int(month), int(day), int(clock[1]), int(clock[2]), int(clock[3]))
    except ValueError:
        return None
    if len(zone) > 1:
        time -= timedelta(hours=int(zone[:3]), minutes=int(zone[0] + zone[-2:]))
    return Stamp.of(time, bool(year), bool(zone))
