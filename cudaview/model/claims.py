"""What a finding is made of: facts, how sure each is, and advice. They hold no sentences: report/ words them."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from msgspec import Struct


class Fact(Struct, frozen=True):
    """One thing that is known about a failure. Each kind is a subclass in model/facts/."""


class Exhibit(Struct, frozen=True):
    """Material that is shown beside a finding: source, SASS, a stack or a table."""


class Advice(Struct, frozen=True):
    """Something to do next. The screen words it as a key, a recipe as a verb, and a report as a command."""


class Sure(Enum):
    SEEN = "seen"  # it is in the input
    DERIVED = "derived"  # it follows from the code and the state, however the hardware behaves
    LIKELY = "likely"  # there is a reason to think so, and it could be wrong


class Claim(NamedTuple):
    fact: Fact
    sure: Sure


def seen(fact: Fact) -> Claim:
    return Claim(fact, Sure.SEEN)


def derived(fact: Fact) -> Claim:
    return Claim(fact, Sure.DERIVED)


def likely(fact: Fact) -> Claim:
    return Claim(fact, Sure.LIKELY)
