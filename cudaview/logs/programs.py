"""A program's own output. Each line is read as a part of a traceback, or else as the first record that it matches."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from cudaview.logs import endings, native
from cudaview.logs.error_lines import architectures, macro_place, reported_error
from cudaview.logs.family import Family
from cudaview.logs.lines import LONGEST_PIECE, Piece, origin_of, prefix_of, without_numbers
from cudaview.logs.nccl import WARN, nccl_warning
from cudaview.logs.stalls import stall
from cudaview.logs.tracebacks import CHAINED, HEADER, Raised, Tracebacks, pytest_last_frame
from cudaview.model.logs import MOST_PROCESSES, Log, Origin, Record
from cudaview.model.logs.programs import (
    NativeFailure,
    NcclTrouble,
    NcclWarning,
    PythonException,
    ReportedError,
    Traceback,
)
from cudaview.model.program import Place
from cudaview.model.times import Stamp

# Where newlines were lost, or one process wrote into another's line, these start a new statement.
_STATEMENT = re.compile(
    rf'\[rank\d{{1,9}}\]:|\(\w[\w .=-]{{0,60}}pid=\d{{1,9}}\)|File "|{re.escape(HEADER)}|{CHAINED}|Exception ignored '
    r"|(?<=\n)|Last error:|current device: |CUDA error at |(?<=\s)[^\s:]{1,100}:\d{1,9}:\d{1,9} \[\d{1,3}\] "
)
_PYTHON_STARTS = re.compile(rf"{re.escape(HEADER)}|(?<=\s)[\w.]{{1,100}}Error: ")
_LEVEL = re.compile(
    r"(?P<low>(?<!DEBUG=)\b(?:WARN|WARNING|INFO|DEBUG)\b|[Ww]arning[:\]]|\b[WI]\d{3,4} \d\d:|\[W |[:\d] [WI] )"
    r"|\bERROR\b|\bFATAL\b|Error: |\b[EF]\d{3,4} \d\d:"
)
_OF_COLLECTIVES = re.compile(r"Watchdog caught collective|Received a dump signal")
_GGML_OPERATION = re.compile(r"ggml_cuda_compute_forward: (\w{1,40}) failed")
_GGML_PLACE = re.compile(r"current device: (-?\d{1,3}), in function (\S{1,200})")
_ESCAPED_FRAME = "\\n  File "  # as in a JSON record, or in the repr of an exception
_LAST_ERROR = "Last error:"
_ON_EVERY_LINE = re.compile(r"\[rank\d|ERROR")  # PyTorch and loggers put these before each line of a message
_LOGGED = re.compile(r"\b(?:INFO|DEBUG|WARNING)\b|\d\d:\d\d:\d\d|%\||^\s*(?:wandb|srun|slurmstepd):")
_MOST_LINES, _QUOTED_LINES, _LONGEST = 12, 3, 600  # of a message
_ONE_LINE = 400  # bytes
_TRACEBACK_REACH, _MESSAGE_REACH = 1 << 14, 1 << 10  # bytes after a line, within which its sequel is looked for


class _Held(NamedTuple):
    """A record that the next lines of its process may add to."""

    record: Record
    at: int
    time: Stamp | None = None
    prefix: str = ""
    end: int = 0  # of its last line


class Programs(Family):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._tracebacks = Tracebacks()
        self._held: dict[Origin, _Held] = {}
        self._last_error_at: dict[Origin, int] = {}  # where `Last error:` ends, until its text has come
        self._summary = endings.TorchrunSummary()
        self._ggml_operation = ""
        self._last_at = 0

    def take(self, piece: Piece) -> None:
        # The sanitizer quotes errors in its own records. Where newlines were lost, a traceback can follow one.
        if piece.anchor:
            if not (python := _PYTHON_STARTS.search(piece.text)):
                return
            piece = piece._replace(text=piece.text[python.start() :])
        for statement in _statements(piece):
            self._take_statement(statement)

    def _take_statement(self, piece: Piece) -> None:
        text, at = piece.text, piece.at
        self._last_at = at
        outcome = self._tracebacks.take(piece)
        if isinstance(outcome, Raised):
            self.listens_until = at + (_TRACEBACK_REACH if self._tracebacks.open else 2 * _MESSAGE_REACH)
            self._take_exception(outcome, piece)
        elif outcome:
            self.listens_until = at + len(text) + _TRACEBACK_REACH
        elif self._take_sequel(piece) or self._take_ending(piece):
            return
        elif record := self._record(piece):
            self._hold(self._with_traceback_before(record, piece), piece)
        else:
            self._take_more_of_message(piece)

    def _take_ending(self, piece: Piece) -> bool:
        if not (ended := endings.ending(piece.text, piece.origin)) or stall(piece.text):
            return False
        self.log.add(*ended, piece.at, time=piece.time)
        self.ends_a_part = self.ends_a_part or ended.record.launcher is not None
        return True

    def _raised_just_before(self, piece: Piece) -> PythonException | None:
        """Gives the exception whose message this line goes on with."""
        held = self._held.get(piece.origin)
        if not (held and isinstance(held.record, PythonException)) or "ChildFailed" in held.record.kind:
            return None
        has_its_prefix = piece.before == held.prefix and _ON_EVERY_LINE.search(held.prefix)
        is_announced = held.record.message[-1:] in ("", ":") and "Interrupt" not in held.record.kind
        if has_its_prefix:
            return held.record if piece.at - held.end < _MESSAGE_REACH else None
        goes_on = (is_announced or piece.text.startswith(("  ", "\t"))) and not _LOGGED.search(piece.text[:200])
        return held.record if goes_on and piece.at - held.end < 2 * len(held.prefix) + 4 else None

    def _take_more_of_message(self, piece: Piece) -> None:
        if (raised := self._raised_just_before(piece)) and len(raised.more) < _MOST_LINES:
            more, place = (*raised.more, piece.text[:_LONGEST].rstrip()), raised.native or macro_place(piece.text)
            whole = replace(raised, more=more, native=place)
            self._held[piece.origin] = self._held[piece.origin]._replace(record=whole, end=self._end_of(piece))
            self.listens_until = max(self.listens_until, piece.at + 2 * _MESSAGE_REACH)

    def _end_of(self, piece: Piece) -> int:
        return piece.at + len(piece.before) + len(piece.text.encode())

    def _take_exception(self, raised: Raised, piece: Piece) -> None:
        if _OF_COLLECTIVES.search(raised.message):
            return
        said = piece._replace(text=f"{raised.kind}: {raised.message}")
        if self._take_ending(said):
            return
        record = self._record(said, piece.text)
        if record and hasattr(record, "traceback"):
            record = replace(record, traceback=raised.traceback)
        elif not record:
            is_warning = _is_warning(piece.before + piece.text.partition(raised.kind)[0])
            message, place = raised.message[:_LONGEST], macro_place(raised.message)
            record = PythonException(raised.kind, message, raised.traceback, is_warning, native=place)
        self._hold(record, piece)

    def _record(self, piece: Piece, whole_line: str = "") -> Record | None:
        text = piece.text
        for architecture in architectures(text):
            self.log.add(architecture, piece.origin, piece.at)
        if WARN in text:
            return nccl_warning(text)
        if record := stall(text) or self._native(native.build_error(text), piece):
            return record
        if not (error := reported_error(text)):
            return None if _OF_COLLECTIVES.search(text) else self._native(native.gave_up(text), piece)
        operation, self._ggml_operation = self._ggml_operation, ""
        is_warning = _is_warning(piece.before + (whole_line or text)[:300])
        return replace(error, launching=error.launching or operation, is_warning=is_warning)

    def _native(self, failure: native.Failure | None, piece: Piece) -> NativeFailure | None:
        if not failure:
            return None
        window = self.window
        starts = islice(window.starts_from(window.start_of(piece.at - window.offset)), _QUOTED_LINES)
        lines = tuple(window.line(start).text[:_LONGEST] for start in starts)
        return NativeFailure(failure.kind, failure.text[:_LONGEST], failure.place, window.number_at(piece.at), lines)

    def _take_sequel(self, piece: Piece) -> bool:
        """Takes a line that has a meaning only together with the one before or after it."""
        text, origin, held = piece.text.strip(), piece.origin, self._held.get(piece.origin)
        error = held.record if held and isinstance(held.record, ReportedError) else None
        if error and error.error.startswith("nccl") and self._take_last_error(piece):
            return True
        if self._summary.take(piece, self.log):
            self.ends_a_part, self._summary.is_whole = self.ends_a_part or self._summary.is_whole, False
            self.listens_until = max(self.listens_until, piece.at + _MESSAGE_REACH)
            return True
        if held and (last := pytest_last_frame(text)) and (traceback := getattr(held.record, "traceback", None)):
            whole = traceback._replace(frames=(*traceback.frames, last))
            self._held[origin] = held._replace(record=replace(held.record, traceback=whole))
            return True
        if operation := _GGML_OPERATION.search(text):
            self._ggml_operation = operation[1]
        if (where := _GGML_PLACE.search(text)) and held and error:
            place = macro_place(text) or Place()
            place = Place(function=where[2], file=place.file, line=place.line)
            device = int(where[1]) if int(where[1]) >= 0 else None
            self._held[origin] = held._replace(record=replace(error, device=device, place=place))
            return True
        return False

    def _take_last_error(self, piece: Piece) -> bool:
        # PyTorch ends an error of NCCL with `Last error:`, and then the text of NCCL's last warning, if any.
        text, origin = piece.text.strip(), piece.origin
        if text.startswith(_LAST_ERROR):
            self._last_error_at[origin] = piece.at + len(piece.before) + len(piece.text)
            self.listens_until = max(self.listens_until, piece.at + _MESSAGE_REACH)
            if not (text := text.removeprefix(_LAST_ERROR).strip()):
                return True
        if (label_end := self._last_error_at.pop(origin, None)) is None or not (warning := nccl_warning(text)):
            return False
        is_next_line = piece.at <= label_end + 1 and not text.startswith("Exception raised from")
        if isinstance(warning, NcclWarning) and warning.trouble is NcclTrouble.OTHER and not is_next_line:
            return False
        self._hold(warning, piece)
        return True

    def _with_traceback_before(self, record: Record, piece: Piece) -> Record:
        """Gives a record the traceback of an exception whose message runs on over several lines."""
        held = self._held.get(piece.origin)
        if not (held and isinstance(held.record, PythonException) and piece.at - held.at < _MESSAGE_REACH):
            return record
        is_its_reason = held.record.message[-1:] in ("", ":") or (
            isinstance(record, NativeFailure) and self._raised_just_before(piece)
        )
        if hasattr(record, "traceback") and is_its_reason and "Child" not in held.record.kind:
            del self._held[piece.origin]
            return replace(record, traceback=held.record.traceback)
        return record

    def _hold(self, record: Record, piece: Piece) -> None:
        if len(self._held) >= MOST_PROCESSES:
            self._release_all()
        if earlier := self._held.get(piece.origin):
            self._release(piece.origin, earlier)
        self._held[piece.origin] = _Held(record, piece.at, piece.time, piece.before, self._end_of(piece))

    def _release(self, origin: Origin, held: _Held) -> None:
        self.log.add(held.record, origin, held.at, _key(held.record), held.time)

    def _release_all(self) -> None:
        for origin, held in self._held.items():
            self._release(origin, held)
        self._held.clear()

    def goes_on_in(self, log: Log) -> bool:
        self._release_all()
        self.log, self.ends_a_part = log, False
        return True

    def skip(self) -> None:
        self._tracebacks.skip()

    def finish(self) -> None:
        for origin, cut in (*self._tracebacks.abandoned.items(), *self._tracebacks.open.items()):
            # Frames with neither a start nor an end are a stack that something printed, unless the log ends in them.
            if cut.frames and (cut.has_header or self._last_at - cut.last_at < _ONE_LINE):
                self._hold(PythonException("", "", cut.closed()), Piece("", "", origin, "", cut.at))
        self._release_all()


def _statements(piece: Piece) -> Iterator[Piece]:
    text, origin, before = piece.text, piece.origin, piece.before
    if _ESCAPED_FRAME in text:
        text = text.replace("\\n", "\n").replace('\\"', '"')
    starts = [0, *(match.start() for match in _STATEMENT.finditer(text, 1))]
    lead = ""  # a statement may be preceded by a prefix that is not known, which can hold its log level
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        statement = text[start : min(end, start + LONGEST_PIECE)]
        if start and (prefix := prefix_of(statement)):
            origin, before, statement = origin_of(prefix), prefix, statement[len(prefix) :]
        if statement.strip():
            yield Piece("", statement.rstrip("\n"), origin, before + lead, piece.at + start)
        lead = statement[:100] if not start else ""


def _is_warning(text: str) -> bool:
    """Goes by the first word in a line that names a log level."""
    level = _LEVEL.search(text)
    return bool(level and level["low"]) and "OP_REQUIRES failed" not in text  # TensorFlow logs that as a warning


def _key(record: Record) -> Hashable:
    """Says which records count as equal. Their numbers differ from rank to rank, and from one time to the next."""
    traceback: Traceback = getattr(record, "traceback", Traceback())
    stack = (traceback.frames[-12:], traceback.is_chained, traceback.is_ignored)
    if isinstance(record, ReportedError):
        said = "" if record.error else without_numbers(record.said)
        has_figures = bool(record.memory and record.memory.total)
        return record.error, said, record.call, record.place, record.is_warning, record.is_in_nccl, has_figures, stack
    if isinstance(record, PythonException):
        return record.kind, record.is_warning, stack
    if isinstance(record, NcclWarning):
        return record.trouble, without_numbers(record.text)[:40]
    if isinstance(record, NativeFailure):
        return record.kind, record.place, without_numbers(record.text)[:80]
    return record
