"""compute-sanitizer and cuda-memcheck: records to findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from cudaview.logs import api_errors
from cudaview.logs.sanitizer_records import DETAIL, Record, headline, place
from cudaview.logs.stream import LONGEST_PIECE, Origin, Piece, number
from cudaview.logs.tally import Tallies, Tally, dim3
from cudaview.model.exceptions import slug
from cudaview.model.facts.common import QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import is_library, own_frame
from cudaview.model.program import Place
from cudaview.text import counted, short_name, size_in_words

_MOST_PROCESSES = 4096
_NO_LINES = "Rebuild with nvcc -lineinfo to get the line."
_EARLIER = "It reports an earlier failure, often of a launch. Check the launch or the call before it."
_FIXES = {
    "race": "Put __syncthreads(), or within a warp __syncwarp(), between the two.",
    "barrier": "Let every thread that the barrier waits for reach it.",
    "uninitialized": "Write that memory first, with cudaMemset or a copy.",
}


def _at(where: Place | None) -> str:
    return where.phrase if where else ""


class Sanitizer:
    def __init__(self) -> None:
        self._tallies = Tallies()
        self._open: dict[Origin, Record] = {}
        self._fault: dict[Origin, Tally] = {}  # the latest that killed a kernel of each process
        self._failed_call: dict[Origin, str] = {}
        self._failure_with: dict[tuple[Origin, int], Tally] = {}  # the latest call that failed, by its error
        self._folded: Counter[int] = Counter()
        self._totals: dict[tuple[Origin, str], int] = {}
        self._unprinted = self._leaked = 0
        self._seen = False

    def take(self, piece: Piece) -> None:
        raw, origin = piece.text[:LONGEST_PIECE], piece.origin
        text, record = raw.strip(), self._open.get(origin)
        if record and text.startswith("Host Frame"):  # most lines of a flood
            if not record.host:
                record.take(text)
        elif DETAIL.match(text) or (text and raw.startswith("    ") and not headline(text)):
            if not record and len(self._open) < _MOST_PROCESSES:
                record = self._open[origin] = Record("", {}, text, details=-(text.startswith(("Host", "Saved", "in "))))
                record.words = {"orphan": "yes"}
            if record:
                record.take(text)
        else:
            self._close(origin)
            if text[:1].isalpha() and (known := headline(text)):
                self._seen, self._open[origin] = True, Record(known[0], known[1].groupdict(), text)
            elif text[:1].isalpha() and raw[:2] != "  ":  # or else a blank record, a lost newline, and other text
                self._open[origin] = Record("", {}, text)

    def _close(self, origin: Origin, at_end: bool = False) -> None:
        if not (record := self._open.pop(origin, None)) or record.kind == "aside":
            return
        words = {key: value or "" for key, value in record.words.items()}
        if record.kind == "api":
            self._api(record, words, origin)
        elif record.kind == "total" and words["unprinted"]:
            self._unprinted += number(words["size"])
        elif record.kind == "total":
            self._totals[origin, words["tool"]] = self._totals.get((origin, words["tool"]), 0) + number(words["size"])
        elif record.kind:
            self._report(record, words, origin, at_end)
        elif "orphan" not in words:
            self._tallies.not_understood("the sanitizer", record.text + _at(record.place), origin)
        elif record.details > 0:
            self._tallies.not_understood("the sanitizer, whose start is missing,", record.text, origin, Severity.NOTE)

    def _api(self, record: Record, words: dict[str, str], origin: Origin) -> None:
        code, call = int(words["code"]), words["call"]
        name = words["name"] or api_errors.name_of(code, call, old=True)  # only old logs leave the name out
        what = f"error {code}" + f" ({name})" * bool(name)
        if api_errors.follows_a_fault(name) and (fault := self._fault.get(origin)):
            self._folded[id(fault)] += 1
            fault.notes["folded"] = (
                f"{counted(self._folded[id(fault)], 'later call')} failed with {what}, which only follows from this."
            )
            return
        if call.endswith("LastError") and (failed := self._failure_with.get((origin, code))):
            self._folded[id(failed)] += 1
            failed.notes["folded"] = f"{call} reported it again, {counted(self._folded[id(failed)], 'time')}."
            return
        handled = api_errors.is_usually_handled(name)
        finding = Finding(
            "api-error",
            Severity.NOTE if handled else Severity.ERROR,
            f"{call} failed with {what}{_at(record.host)}",
            tuple(filter(None, [words["text"] and f"It means: {words['text']}."])),
            "" if handled else _EARLIER if call.endswith("LastError") else f"Check the arguments of {call}.",
            ("Libraries such as MPI and NCCL probe for this error, and handle it.",) * handled,
            place=record.host or Place(),
        )
        tally = self._tallies.of(("api", call, code), finding)
        tally.add(origin)
        if not call.endswith("LastError") and len(self._failure_with) < _MOST_PROCESSES:
            self._failure_with[origin, code] = tally
        if not handled:
            self._failed_call.setdefault(origin, f"{call} had failed with {what}")

    def _report(self, record: Record, words: dict[str, str], origin: Origin, at_end: bool) -> None:
        if record.kind == "race":
            record.sides.insert(0, (words["verb"].lower(), place(words["place"])))
        if record.kind in ("race", "hazard"):
            record.place, record.block = (
                record.sides[0][1] if record.sides else None,
                dim3(words["block"]) if "block" in words else None,
            )
        if "address" in words and record.address is None:
            record.address = int(words["address"], 16)
        self._leaked += number(words["size"]) if record.kind == "leak" else 0
        kind = "race" if record.kind == "hazard" else record.kind
        sized = kind in ("access", "uninitialized")
        head = (
            kind,
            *(words.get(key, "") for key in ("space", "reason")),
            *((words["size"], words.get("verb")) if sized else ()),
        )
        where = frozenset(at for _, at in record.sides) or record.place or (record.host if kind == "leak" else None)
        key: object = (head, where, record.reason, tuple(record.callers))
        if sized and (at_end or record.address is None) and key not in self._tallies:  # it may be cut short
            key = next((old for old in self._tallies if old[0] == head and where in (None, old[1])), key)  # type: ignore[index]
        tally = self._tallies.get(key) or self._tallies.of(key, self._finding(record, words, origin))
        tally.add(origin, record.block, record.thread, record.address)
        if kind in ("access", "hardware", "barrier", "uvm"):
            self._fault[origin] = tally

    def _finding(self, record: Record, words: dict[str, str], origin: Origin) -> Finding:
        stack = [record.place or Place(), *(at for at in record.callers if at != record.place and at.line)]
        own, severity, evidence, inferred = stack[own_frame(stack)], Severity.ERROR, list[str](), list[str]()
        size = counted(number(words.get("size", "")), "byte")
        memory = f"{words['space']} memory" if words.get("space") else "memory"
        match record.kind:
            case "access":
                id, summary = (
                    f"invalid-{slug(words['verb'])}",
                    f"Invalid {words['verb']} of {size} of {memory}{_at(own)}",
                )
                evidence += _address_evidence(record)
                if failed := self._failed_call.get(origin):
                    inferred.append(
                        f"The cause may lie earlier: before this, {failed}, which can leave a pointer unset."
                    )
            case "uninitialized":
                id, summary = "uninitialized-read", f"A read of {size} of {memory} that was never written{_at(own)}"
            case "race" | "hazard":
                sides = list(dict.fromkeys(f"a {verb}{_at(at)}" for verb, at in record.sides))
                id, summary = "race", f"A race in shared memory between {' and '.join(sides * (1 + (len(sides) == 1)))}"
                severity = Severity.ERROR if words["level"].lower() == "error" else Severity.WARNING
            case "barrier":
                id = (
                    "divergent-barrier"
                    if "Divergent" in words["reason"]
                    else "mask-mismatch"
                    if "Invalid arg" in words["reason"]
                    else "barrier-error"
                )
                summary = f"Barrier error{_at(own)}: {words['reason'].strip().lower()}"
            case "leak":
                id, summary, severity = (
                    "leak",
                    f"GPU memory was never freed{_at(record.host).replace(' at', ', allocated at', 1)}",
                    Severity.WARNING,
                )
            case "unused":
                id, summary, severity = "unused-memory", "Part of an allocation was never written", Severity.NOTE
            case "host copy":
                id, summary = "uninitialized-copy", "A copy reads GPU memory that was never written"
            case "status":
                id, summary, severity = (
                    "sanitizer-failed",
                    f"The sanitizer says: {words['reason'].strip()}",
                    Severity.WARNING,
                )
                evidence.append("This is no bug in a kernel, and no clean run either.")
            case _:
                id, summary = (
                    "uvm-fault" if record.kind == "uvm" else slug(words["reason"]),
                    words["reason"].strip() + _at(own),
                )
        if record.host and record.kind != "leak" and not is_library(record.host.file):
            evidence.append(f"Launched from {record.host.file}:{record.host.line}.")
        if own.line and own.function:
            evidence.append(f"In {short_name(own.function)}.")
        frames = tuple(f"{at.file_line}  {short_name(at.function)}".strip() for at in stack)
        return Finding(
            id,
            severity,
            summary,
            tuple(evidence),
            _NO_LINES
            if own.function and not own.line
            else _FIXES.get("race" if record.kind == "hazard" else record.kind, ""),
            tuple(inferred),
            (QuotedLines("Call chain", frames),) * (len(stack) > 1),
            kernel=stack[-1].function,
            place=stack[0] if stack[0].line else own,
            address=record.address,
            block=record.block,
            thread=record.thread,
        )

    def findings(self) -> Iterator[Finding]:
        for origin in list(self._open):
            self._close(origin, at_end=True)
        found = list(self._tallies.findings())
        # A program that fails returns an error, and the sanitizer says so.
        if any(one.severity is Severity.ERROR for one in found):
            found = [one for one in found if one.id != "sanitizer-failed" or "Internal" in one.summary]
        leaks = [n for n, one in enumerate(found) if one.id == "leak"]
        for n in leaks[:1]:
            found[n] = replace(
                found[n], evidence=(f"In all, {size_in_words(self._leaked)} leaked.", *found[n].evidence)
            )
        total = sum(count for (_, tool), count in self._totals.items() if tool != "LEAK")
        if found and self._unprinted:
            note = f"The sanitizer counted {counted(total, 'error')}, and did not print {self._unprinted:,} of them."
            found[0] = replace(found[0], evidence=(*found[0].evidence, note))
        yield from sorted(found, key=lambda one: one.id == "api-error")
        if not found and total:
            yield Finding(
                "sanitizer-errors",
                Severity.ERROR,
                f"The sanitizer counted {counted(total, 'error')}, which this log leaves out",
            )
        elif not found and self._totals:
            yield Finding(
                "sanitizer-clean",
                Severity.NOTE,
                "The sanitizer reported no error, for the one kind that this run looked for",
            )
        elif not found and self._seen:
            yield Finding(
                "sanitizer-failed",
                Severity.WARNING,
                "The log ends before the sanitizer's summary, so this is no clean run",
            )


def _address_evidence(record: Record) -> Iterator[str]:
    if record.address is None:
        return
    null = ": a null pointer" * (record.address < 1 << 16 and record.words.get("space") in (None, "global"))
    yield f"Address {record.address:#x} is {record.reason or 'not valid'}{null}."
    if record.nearest and not null:
        distance, side, start, size = (part or "" for part in record.nearest)
        relation = f"{counted(number(distance), 'byte')} {side}" if side else "inside"
        yield f"It is {relation} the nearest allocation, of {size_in_words(number(size))} at {start}."
