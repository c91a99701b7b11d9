"""Holds each formula, number, range and name that a finding prints against the planting.

It reads the words, and none of the product's facts. A sentence with a figure that no rule here knows counts as false.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator

import numpy as np

from tests.rig.dumpfile import extent
from tests.rig.zoo.arithmetic import ELEMENT, NAME, Opaque, Scope, number
from tests.rig.zoo.crashing import Crash
from tests.rig.zoo.planting import Buffer, Fields, InShared, Scalar, Table, leaves
from tests.rig.zoo.truth import FaultedWarp

N = r"-?[\d,]*\d"
SIZE = r"[\d,.]+(?:[ -]bytes?| [KMGTPE]iB)"
LANES = r"\d+(?:-\d+(?: by \d+)?)?(?:, \d+(?:-\d+(?: by \d+)?)?)*(?:,? and \d+ more)?"
POINTER = rf"(?:[Tt]he pointer at byte (?P<byte>\d+) of )?(?:[Aa]rgument (?P<position>\d+)|(?P<named>(?!the\b){NAME}))"
# Their figures are of the dump's writer, or of a moment that the planting does not record.
NOT_JUDGED = re.compile(
    r"Device 0 |The warp ran on and halted at |The warp has gone round its loop |No lane is blamed: U?R\d+ may "
    r"|Widen the index that the loop steps|Either the loaded value is|Check the loaded value"
    r"|Usual causes: |Less sure of lanes? |Its latest iteration, "
)
_RULES: list[tuple[re.Pattern[str], Callable[..., bool]]] = []


def rule(pattern: str):
    """The rule gets the pattern's named groups, and says whether the sentence is true."""
    return lambda function: _RULES.append((re.compile(pattern), function)) or function


def lanes_in(text: str) -> set[int]:
    parts = re.findall(r"(\d+)(?:-(\d+)(?: by (\d+))?)?", re.sub(r"and \d+ more", "", text))
    return {lane for first, last, step in parts for lane in range(int(first), int(last or first) + 1, int(step or 1))}


def bytes_in(text: str) -> float:
    amount, unit = re.split("[ -]", text)
    return float(amount.replace(",", "")) * 1024 ** (" KMGTPE".index(unit[0]) if unit.endswith("iB") else 0)


def is_about(text: str, size: int) -> bool:
    """To the tenth of its unit."""
    return abs(bytes_in(text) - size) <= 0.0501 * bytes_in("1 " + re.split("[ -]", text)[1])


class Reader:
    """One finding, beside what is true of its warp."""

    def __init__(self, finding, crash: Crash, warp: FaultedWarp) -> None:
        self.finding, self.truth, self.placement, self.warp = finding, crash.truth, crash.placement, warp
        self.bug, self.lane = crash.placement.bug, finding.lanes[0] if finding.lanes else min(warp.addresses)
        self.scope = Scope(crash.placement, warp.block, warp.threads[self.lane])
        self.sentences = [claim.text for claim in finding.claims]
        self.shows_each_warp = crash.variation.exception_on == "all lanes"
        self.evaluated = 0  # formulas
        said = " ".join(self.sentences)
        for variable, array, element in re.findall(rf"(\w+) was loaded from {ELEMENT}", said):
            self.scope.variables[variable] = None
            with contextlib.suppress(Opaque, LookupError):
                self.scope.variables[variable] = self.scope.loaded(array, element)
        self.iteration = next(map(number, re.findall(rf"with iteration = ({N})", said)), None)

    def false_sentences(self) -> Iterator[str]:
        for sentence in filter(None, [*self.sentences, self.finding.fix]):
            if not self._is_true(sentence):
                yield sentence
        for exhibit in self.finding.exhibits:
            if not self._shows_truly(exhibit.title, exhibit.lines):
                yield f"{exhibit.title}: {exhibit.lines}"

    def _is_true(self, sentence: str) -> bool:
        for pattern, holds in _RULES:
            if match := pattern.fullmatch(sentence):
                try:
                    return holds(self, **match.groupdict())
                except Opaque:
                    return True
                except LookupError:  # it names what the kernel does not have
                    return False
        return bool(NOT_JUDGED.match(sentence)) or not re.search(r"\d", sentence)

    def _shows_truly(self, title: str, lines: tuple[str, ...]) -> bool:
        if "each lane" in title:
            cells = re.findall(r"([> ]) ?(\d+) (\[-?[\d,]+\]|0x\w+|\?)", " " + "\n ".join(lines))
            truths = {"[": self.warp.elements, "0": self.warp.addresses}
            blamed = {int(lane) for mark, lane, _ in cells if mark == ">"}
            judged = blamed if "the last time" in title else self.warp.addresses
            known = ((int(lane), cell) for _, lane, cell in cells if cell != "?" and int(lane) in judged)
            are_right = all(truths[cell[0]].get(lane) == number(cell.strip("[]")) for lane, cell in known)
            return bool(cells) and blamed == set(self.finding.lanes) and (are_right or not blamed)
        if title.startswith("Arguments"):
            rows = re.split(r"\n(?=\d)", "\n".join(lines))
            return all(self._is_argument(given, row) for given, row in zip(self.bug.arguments, rows, strict=False))
        if title == "Instruction":
            return any(line.startswith(f"> {self.warp.pc:#x} ") for line in lines)
        return True

    def _is_argument(self, given, line: str) -> bool:
        if isinstance(given, Fields):
            rows = line.split("\n")[1:]
            return all(self._is_argument(field, row) for field, row in zip(leaves(given), rows, strict=bool(rows)))
        names = set(re.findall(r"\w+", line)) & {member.name for _, member in self.bug.members()}
        if names and given.name not in names:
            return False
        if isinstance(given, Scalar) and np.dtype(given.type).kind == "f":
            return True
        value = int(given.value) if isinstance(given, Scalar) else self.placement.value(given)
        return any(re.search(rf"(?<![\w,]){text}(?![\w,])", line) for text in (value, f"{value:,}", f"0x0*{value:x}"))

    def can_be(self, formula: str, value: int, bits: int = 64) -> bool:
        values = self.scope.values(formula, self.iteration)
        self.evaluated += 1
        return bool(((values - value) % (1 << min(bits, 62)) == 0).any())

    def is_the_array(self, name: str) -> bool:
        return self.scope.argument(name).name == self.truth.name

    def is_the_pointer(self, position: str | None, byte: str | None, named: str | None) -> bool:
        whole = named or (position and f"arg{position}")
        return not whole or self.is_the_array(f"{whole}.<byte {byte}>" if byte else whole)

    def allocations(self) -> Iterator[range]:
        for mapping in self.placement.mappings:
            start = mapping.start if len(mapping.buffers) > 1 else self.placement.addresses[mapping.buffers[0].name]
            yield range(start, mapping.start + mapping.size)

    def address_of(self, name: str, element: str) -> int:
        return self.placement.value(self.scope.argument(name)) + number(element) * self.truth.element_size


# Where the lanes went


@rule(
    rf"(?:Every lane|Lanes? (?P<lanes>{LANES})) (?P<verb>read|write|atomically update)s? "
    rf"(?:(?P<array>{NAME})\[(?P<first>{N})\](?: to (?P=array)\[(?P<last>{N})\])?|(?P<width>\d+) bytes?)"
    rf"(?: at (?P<address>0x\w+)|, "
    rf"(?:at the start of|(?P<distance>{SIZE}) (?P<side>before|after the start of)) {POINTER})?"
    rf"\.(?: Also at fault: (?:lanes? (?P<others>{LANES})|(?P<all>all the other lanes))\.)?"
)
def _access(reader, lanes, verb, array, first, last, width, address, distance, side, others, all, **pointer):
    warp = reader.warp
    said = sorted(lanes_in(lanes) if lanes else warp.addresses)
    lead, offset = said[0], warp.offsets.get(said[0], 0)
    guilty = set(warp.addresses) if all else lanes_in(others or "")
    return (
        (verb != "read") == warp.writes
        and guilty <= set(warp.lanes)
        and set(said) <= set(warp.lanes if reader.finding.lanes else warp.addresses)
        and reader.is_the_pointer(**pointer)
        and (not array or (reader.is_the_array(array) and number(first) == warp.elements[lead]))
        and (not last or "more" in (lanes or "") or number(last) == warp.elements[said[-1]])
        and (not width or int(width) == warp.size)
        and (not address or number(address) == warp.addresses[lead])
        and (is_about(distance, -offset if side == "before" else offset) if distance else not (array and offset))
    )


@rule(
    rf"(?:The instruction|Lane \d+) (?P<verb>read|write|atomically update)s "
    rf"(?P<array>{NAME})\[…\](?:, through {POINTER})?\."
)
def _through(reader, verb, array, **pointer):
    return (verb != "read") == reader.warp.writes and reader.is_the_array(array) and reader.is_the_pointer(**pointer)


@rule(
    rf"Lane (?P<lane>\d+) \D+ (?P<array>{NAME})\[…\], at least (?P<distance>{SIZE}) from {POINTER}\."
    rf"(?: Also at fault: (?:lanes? (?P<others>{LANES})|all the other lanes)\.)?"
)
def _at_least(reader, lane, array, distance, others, **pointer):
    is_far = bytes_in(distance) <= 1.05 * abs(reader.warp.offsets[int(lane)])
    are_guilty = lanes_in(f"{lane}, {others or ''}") <= set(reader.warp.lanes)
    return is_far and are_guilty and reader.is_the_array(array) and reader.is_the_pointer(**pointer)


@rule(r"Lane (?P<lane>\d+) is thread \((?P<thread>.*)\) of (?:block|program) \((?P<block>.*)\)\.")
def _who(reader, lane, thread, block):
    return (reader.warp.threads[int(lane)], reader.warp.block) == (eval(thread), eval(block))


def _lies(offset: int, size: int, distance: str | None, side: str) -> bool:
    if distance:
        return is_about(distance, -offset if side == "before the start" else offset - size)
    return offset == size if side == "just past the end" else 0 <= offset < size


BEYOND = rf"That is (?:(?P<distance>{SIZE}) )?(?P<side>before the start|(?:just )?past the end|across the end) of the"


@rule(rf"{BEYOND} (?P<size>{SIZE}) allocation that (?:{POINTER} points into|the other lanes use)\.")
def _outside_allocation(reader, distance, side, size, **pointer):
    address = reader.warp.addresses[reader.lane]
    base = address - reader.warp.offsets[reader.lane] if any(pointer.values()) else None
    meant = (span for span in reader.allocations() if base is None or base in span)
    fits = (is_about(size, len(span)) and _lies(address - span.start, len(span), distance, side) for span in meant)
    return reader.is_the_pointer(**pointer) and any(fits)


@rule(rf"{BEYOND} block's (?P<size>{SIZE}) of shared memory\.")
def _outside_shared(reader, distance, side, size):
    address = reader.warp.addresses[reader.lane]
    address = address % (1 << 24) if address >> 32 else address - (1 << 32) * (address >> 31)
    limits = (limit for limit in range(0, 1 << 18, 4) if is_about(size, limit))
    return any(_lies(address - reserved, limit, distance, side) for limit in limits for reserved in (0, 1024))


@rule(r"The address(?:, (?P<address>0x\w+),)? is not a multiple of (?P<size>\d+), which is the size of the access\.")
@rule(r"Make the pointer and each stride a multiple of (?P<size>\d+) bytes, .*")
def _alignment(reader, size, address=None):
    return int(size) == reader.warp.size and (not address or number(address) == reader.warp.addresses[reader.lane])


@rule(
    rf"That is (?:(?P<distance>{SIZE}) )?(?P<side>before the start|(?:just )?past the end|across the end) of "
    rf"(?P<array>\w+), which has (?P<size>{SIZE}) of shared memory(?:, or (?P<count>{N}) elements?)?\."
)
@rule(rf"Keep the index of (?P<array>\w+) (?:below (?P<count>{N})|in bounds), or .*")
def _outside_shared_array(reader, array, count, distance=None, side=None, size=None):
    given = reader.scope.argument(array)
    length = given.count * np.dtype(given.type).itemsize
    is_placed = not side or (is_about(size, length) and _lies(reader.warp.offsets[reader.lane], length, distance, side))
    return is_placed and reader.is_the_array(array) and (not count or number(count) == given.count)


@rule(
    rf"The term (?P<formula>.*?)(?:, which is (?P<value>{N}),)? breaks the alignment: "
    r"it is not a multiple of (?P<multiple>\d+) elements\."
)
def _misaligning_term(reader, formula, value, multiple):
    value, multiple = number(value or formula), int(multiple)
    is_all = (reader.warp.elements[reader.lane] - value) % multiple == 0 != value % multiple
    return is_all and multiple * reader.truth.element_size == reader.warp.size and reader.can_be(formula, value)


@rule(rf"Make (?P<stride>{NAME}) a multiple of (?P<multiple>\d+), or .*")
def _rounded_stride(reader, stride, multiple):
    return bool(reader.scope.argument(stride).value % int(multiple))


@rule(r"An element is taken to be (?P<size>\d+) bytes, the step of the index\.")
def _element_size(reader, size):
    return int(size) == reader.truth.element_size


@rule(
    r"Going by (?:\d+ warps? that got past here and )?(?P<faulted>\d+) warps? that faulted, the bad range begins "
    rf"(?:after {NAME}\[(?P<good>{N})\] and )?no later than (?P<array>{NAME})\[(?P<bad>{N})\]\."
)
def _bad_range(reader, faulted, good, array, bad):
    def is_mapped(element):
        return any(reader.address_of(array, element) in span for span in reader.allocations())

    is_right = not is_mapped(bad) and (not good or is_mapped(good))
    return is_right and reader.is_the_array(array) and int(faulted) <= len(reader.truth.warps)


@rule(r"(?P<count>\d+) warps faulted here\. This is the first\.")
def _warps(reader, count):
    here = [warp for warp in reader.truth.warps if warp.pc == reader.warp.pc]
    in_the_dump = sum(not warp.exited for warp in here) if reader.shows_each_warp else 0
    return in_the_dump <= int(count) <= len(reader.truth.warps)  # others may be at other accesses of the line


@rule(r"Kernel (?P<name>.*)<<<(?P<sizes>.*)>>>, from host thread \d+\.")
def _launch(reader, name, sizes):
    return reader.bug.kernel in name and [*map(extent, eval(sizes))] == [
        *map(extent, (reader.bug.grid, reader.bug.block))
    ]


# The pointer


@rule(
    rf"(?:The pointer|(?:The pointer )?{POINTER})(?:, (?P<value>0x\w+),)? "
    r"(?P<flaw>is null|looks like .*|points into no .*|faults in .*|is itself .*)\."
)
def _bad_pointer(reader, value, flaw, **pointer):
    if not any(pointer.values()):
        return reader.truth.cause.endswith("-pointer") or flaw.startswith("is itself")
    true = reader.placement.value(reader.bug.member(reader.truth.name)[1])
    is_good = any(true in span for span in reader.allocations()) and not flaw.startswith("is itself")
    return reader.is_the_pointer(**pointer) and number(value or "0") == true and not is_good


@rule(
    r"(?:Either this index is too large, or|Find why|Check that|Copy the data to the GPU, and pass that copy as) "
    rf"{POINTER}[ .].*"
)
def _names_the_pointer(reader, **pointer):
    return reader.is_the_pointer(**pointer)


# The index


@rule(rf"The index is (?P<formula>(?:(?!, worked).)*?)(?:, with iteration = {N})?\.")
def _index(reader, formula):
    if not reader.finding.lanes and reader.lane not in reader.warp.elements:
        raise Opaque
    may_wrap = "overflow" in reader.bug.cause or reader.bug.index_from
    return reader.can_be(formula, reader.warp.elements[reader.lane], 32 if may_wrap else 64)


@rule(
    r"(?:(?P<whole>The index is) (?P<index>.*),|In the index, (?P<part>.*) is) "
    r"worked out in 32 (?P<unsigned>unsigned )?bits"
    rf"(?:\. It (?:overflowed|wrapped round): (?P<exact>{N}) became (?P<wrapped>{N})|, and it is negative\. .*)\."
)
def _overflow(reader, whole, index, part, unsigned, exact, wrapped):
    if reader.bug.cause != "index-overflow" and reader.finding.cause:  # garbage overflows too, and may be one of two
        return False
    if not exact:
        return bool((reader.scope.values(index or part, reader.iteration) >> 31).any())
    exact, wrapped, least = number(exact), number(wrapped), 0 if unsigned else -1 << 31
    is_wrap = exact != wrapped == (exact - least) % (1 << 32) + least
    return (
        is_wrap and (not whole or wrapped == reader.warp.elements[reader.lane]) and reader.can_be(index or part, exact)
    )


@rule(r"Widen before you \w+(?:, and keep the result in 64 bits)?: (?P<formulas>.*)")
def _widen(reader, formulas):
    """With these in 64 bits, what is left of the index must fit in 32. `mending` tries it on the source too."""
    plain = re.sub(r"\(int64_t\)|\.to\(tl\.int64\)|tl\.cast\(|, tl\.int64\)", "", formulas)
    if plain == formulas or reader.bug.cause != "index-overflow":
        return False
    if "tl.load(" in plain:
        plain = re.sub(r"tl\.load\((\w+) \+ …\)", rf"\1[{reader.truth.index_from.element}]", plain)
    widened = sum(reader.scope.values(part, reader.iteration).max() for part in plain.split(", and "))
    return bool(widened >= 1 << 30)


@rule(r"(?:Skip|Mask) the access where (?P<formula>.*) would be below zero\.")
def _underflow(reader, formula):
    return bool((reader.scope.values(formula, reader.iteration) < 0).any())


AS_FLOAT = r"(?:, which has the bits of the float (?P<real>\S+))?"


def _has_bits_of(value: str | None, real: str | None) -> bool:
    return not real or np.isclose(np.int32(number(value)).view("f4"), float(real), 0.01)


@rule(
    rf"[\w ]+ was loaded from (?P<array>\w+)(?:\[(?:{N}|…)\])?, in shared memory"
    rf"(?:, and is (?P<value>{N}){AS_FLOAT})?\."
)
def _load_from_shared(reader, array, value, real):
    return isinstance(reader.scope.argument(array), InShared) and (
        not value or _load_from_somewhere(reader, value, real)
    )


@rule(
    rf"(?:[\w ]+ was loaded from )?(?P<array>{NAME})\[(?P<element>{N}|…)\]"
    rf"(?:(?:, and)? is (?P<value>{N}|0x\w+){AS_FLOAT})?\."
)
def _load(reader, array, element, value, real=None):
    given, planted = reader.scope.argument(array), reader.truth.index_from
    if planted and given.name == planted.name and element not in ("…", f"{planted.element:,}") and not value:
        return False
    if not _has_bits_of(value, real):
        return False
    return isinstance(given, Buffer | Table) and (not value or number(value) == reader.scope.loaded(array, element))


@rule(rf"[\w ]+ was loaded from (?:shared )?memory, and is (?P<value>{N}|0x\w+){AS_FLOAT}\.")
def _load_from_somewhere(reader, value, real):
    arrays = (given for _, given in reader.bug.members() if isinstance(given, Buffer) and given.values is not None)
    return _has_bits_of(value, real) and any(
        number(value) in (*given.values, *given.planted.values()) for given in arrays
    )


@rule(r"(?:Find what wrote|Check) (?P<suspects>[^ ]+\] and .*?)\. If .*")
def _suspects(reader, suspects):
    planted, named = reader.truth.index_from, re.findall(ELEMENT, suspects)
    return not planted or any(_culprit(reader, *element) for element in named) or "the loaded value" in suspects


@rule(rf"(?:Find what wrote|Check|Either) (?P<array>{NAME})\[(?P<element>{N}|…)\](?:\. If | is garbage).*")
@rule(
    rf"(?:Skip|Mask) the access where (?P<array>{NAME})\[(?P<element>{N})\] "
    rf"equals (?P<sentinel>{NAME}), as it does here\."
)
def _culprit(reader, array, element, sentinel=None):
    planted = reader.truth.index_from
    if isinstance(reader.scope.argument(array), InShared):
        return reader.truth.cause == "index-loaded"
    if sentinel and reader.scope.argument(sentinel).value != reader.scope.loaded(array, element):
        return False
    return bool(planted) and reader.scope.argument(array).name == planted.name and _load(reader, array, element, None)


PASSED = rf"(?P<count>{NAME}), which is (?P<limit>{N})\.(?: The kernel tests that at \S+:(?P<line>\d+), but .*)?"


@rule(rf"At (?P<value>{N}), (?P<formula>.*) has passed {PASSED}")
@rule(rf"The bad lanes begin where (?P<formula>.*) reaches {PASSED}")
def _past_a_count(reader, formula, count, limit, line, value=None):
    least = number(value or limit)
    if not least >= number(limit) == reader.scope.argument(count).value:
        return False
    if line and f"{formula} < {count}" in reader.bug.path.read_text().splitlines()[int(line) - 1]:
        return True  # it quotes a variable of the source, whose value the planting does not have
    if formula == "the index":
        return least == min(reader.warp.elements[lane] for lane in reader.finding.lanes)
    scopes = (Scope(reader.placement, reader.warp.block, reader.warp.threads[lane]) for lane in reader.finding.lanes)
    return any((scope.values(formula, reader.iteration) == least).any() for scope in scopes)


@rule(
    rf"That read had left its row: its column, (?P<formula>.*), is (?P<value>{N}), "
    rf"and the rows of (?P<table>{NAME}) are only (?P<stride>{NAME}) long, which is (?P<width>{N})\."
)
def _left_its_row(reader, formula, value, table, stride, width):
    is_planted = reader.truth.index_from and reader.scope.argument(table).name == reader.truth.index_from.name
    is_past = number(value) >= number(width) == reader.scope.argument(stride).value
    return is_planted and is_past and reader.can_be(formula, number(value))


@rule(rf"(?:Guard the access: if \(|Add a mask, .*: mask=|Add this bound to the mask: ).* < (?P<count>{NAME})\)?")
@rule(rf"The code tests against (?P<count>{NAME}), but lets this index through\. The test must be: .* < (?P=count)")
def _bound(reader, count):
    return any(f" {count}, which is " in sentence for sentence in reader.sentences)


@rule(rf"Read (?P<table>{NAME}) only where .* < (?P<stride>{NAME}), or make its rows longer\.")
def _stay_in_row(reader, table, stride):
    return any(f"the rows of {table} are only {stride} long" in sentence for sentence in reader.sentences)
