"""Turns a function's bytes into SASS.

nvdisasm takes a quarter of a second however small its work. So it runs in the background, on many functions at once,
and equal code is read once for all the ranks of a job, wherever each has loaded it, and kept for the next time.
"""

from __future__ import annotations

import copy
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import IO, NamedTuple

from cudaview.binary.listings import ListingCache, Stored
from cudaview.binary.relocations import renumbered, skeleton
from cudaview.binary.tools import bundled_tools
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import Lack, Unknown

PATIENCE = 300  # seconds

# The code is read as if it lay here. No other operand looks like such an address, so the targets can be moved later.
_BASE = 0x5A55_0000_0000
_TARGET = re.compile(r"0x5a5[45][0-9a-f]{8}\b")
_LINE = re.compile(r"(?m)^\s*/\*([0-9a-f]{12})\*/\s+([^;\n]*);")
_FIRST_WITH_EXTRAS = 90  # from here on, SM90a reads all that SM90 does, and more


class _Target(NamedTuple):
    """An instruction that names an address, cut open at that address."""

    position: int
    before: str
    offset: int  # from the function's start
    after: str


class Disassembly:
    def __init__(self, texts: Sequence[str], origin: int) -> None:
        # There is a text for each instruction, and the first was read at the address `origin`.
        self._texts, self.original = texts, self
        named = ((position, _TARGET.search(text)) for position, text in enumerate(texts) if "0x5a5" in text)
        self._targets = [
            _Target(position, found.string[: found.start()], int(found[0], 16) - origin, found.string[found.end() :])
            for position, found in named
            if found
        ]

    def with_numbers(self, old: dict[int, int], new: dict[int, int]) -> Disassembly | None:
        """That of a copy in which the driver has written other addresses, if it can be told from this one."""
        changed = renumbered(self._texts, old, new)
        if changed is None or any(target.position in changed for target in self._targets):
            return None
        twin = copy.copy(self)
        twin._texts = [changed.get(position, text) for position, text in enumerate(self._texts)]  # noqa: SLF001
        return twin

    def at(self, address: int) -> list[str]:
        """The instructions of a copy of the function that starts at an address."""
        texts = list(self._texts)
        for target in self._targets:
            texts[target.position] = f"{target.before}{address + target.offset:#x}{target.after}"
        return texts


Answer = Future[Disassembly | Unknown]


class _FirstCopy(NamedTuple):
    numbers: dict[int, int]
    answer: Answer


def _programs() -> list[str]:
    """Every nvdisasm, starting with the one that was installed with cudaview."""
    found = (shutil.which("nvdisasm", path=folder) for folder in [*bundled_tools(), *os.get_exec_path()] if folder)
    return list({os.path.realpath(program): program for program in found if program}.values())


def _from_cache(cache: ListingCache, architecture: int, bare: bytes, numbers: dict[int, int]) -> Disassembly | None:
    stored = cache.get(architecture, bare)
    return Disassembly(stored.texts, stored.origin).with_numbers(stored.numbers, numbers) if stored else None


def _in_memory() -> IO[bytes]:
    return open(os.memfd_create("nvdisasm"), "w+b")


class Disassembler:
    def __init__(self) -> None:
        self._workers = ThreadPoolExecutor(os.cpu_count() or 2)
        self._answers: dict[tuple[int, bytes], Answer] = {}
        self._first_copies: dict[tuple[int, bytes], _FirstCopy] = {}  # by the skeleton's code
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    def start(self, architecture: int, functions: Sequence[bytes]) -> list[Answer]:
        """An answer for the code of each function. Those that are new go to one run."""
        with self._lock:
            if all((architecture, code) in self._answers for code in functions):
                return [self._answers[architecture, code] for code in functions]
            new: dict[bytes, Answer] = {}
            copies, cache = [], ListingCache(_programs())
            for code in functions:
                if (architecture, code) in self._answers:
                    continue
                answer = self._answers[architecture, code] = Future()
                bare, numbers = skeleton(architecture, code)
                first = self._first_copies.setdefault((architecture, bare), _FirstCopy(numbers, answer))
                if first.answer is answer and (known := _from_cache(cache, architecture, bare, numbers)):
                    answer.set_result(known)
                elif first.answer is answer:
                    new[code] = answer
                else:
                    copies.append(partial(self._answer_from, first, architecture, code, numbers, answer))
            if new:
                self._workers.submit(self._answer, architecture, new)
            for work in copies:  # after the runs that they wait for
                self._workers.submit(work)
            return [self._answers[architecture, code] for code in functions]

    def stop(self) -> None:
        """Gives up on all that is under way, so that nobody has to wait for it to quit."""
        with self._lock:
            self._first_copies.clear()
            for key, answer in list(self._answers.items()):
                if not answer.done():
                    del self._answers[key]
                    answer.set_result(Unknown(Lack.NO_CODE))
            for process in self._running:
                process.kill()

    def _answer_from(
        self, first: _FirstCopy, architecture: int, code: bytes, numbers: dict[int, int], answer: Answer
    ) -> None:
        known = first.answer.result()
        twin = None if isinstance(known, Unknown) else known.with_numbers(first.numbers, numbers)
        if not twin:
            self._answer(architecture, {code: answer})
            return
        with self._lock:
            if not answer.done():
                answer.set_result(twin)

    def _answer(self, architecture: int, wanted: dict[bytes, Answer]) -> None:
        codes = [code[: len(code) - len(code) % SASS_BYTES] for code in wanted]
        texts = self._run(architecture, b"".join(codes), next(iter(wanted.values())))
        if isinstance(texts, Unknown) and texts.detail and len(wanted) > 1:  # one bad function must not cost the rest
            for code, answer in wanted.items():
                self._answer(architecture, {code: answer})
            return
        origin, read = _BASE, {}
        with self._lock:
            for code, (whole, answer) in zip(codes, wanted.items(), strict=True):
                addresses = range(origin, origin + len(code), SASS_BYTES)
                if answer.done():
                    pass  # it was given up
                elif isinstance(texts, Unknown):
                    answer.set_result(texts)
                else:
                    read[whole] = [texts.get(address, "") for address in addresses], origin
                    answer.set_result(Disassembly(*read[whole]))
                origin += len(code)
        if read:
            skeletons = ((*skeleton(architecture, code), *listing) for code, listing in read.items())
            stored = {bare: Stored(lines, start, numbers) for bare, numbers, lines, start in skeletons}
            ListingCache(_programs()).put(architecture, stored)

    def _run(self, architecture: int, code: bytes, awaited: Answer) -> dict[int, str] | Unknown:
        # Each release reads only some architectures: 13 has dropped Volta, and 12 lacks the newest.
        refusals = []
        for program in _programs():
            texts = self._run_one(program, architecture, code, awaited)
            if not isinstance(texts, Unknown):
                return texts
            refusals.append(texts)
        return refusals[0] if refusals else Unknown(Lack.NOT_DISASSEMBLED)

    def _run_one(self, program: str, architecture: int, code: bytes, awaited: Answer) -> dict[int, str] | Unknown:
        machine = f"SM{architecture}a" if architecture >= _FIRST_WITH_EXTRAS else f"SM{architecture}"
        try:
            # Files in memory need no room in TMPDIR. A pipe would be held open by any child that outlives it.
            with _in_memory() as image, _in_memory() as output:
                image.write(code)
                image.flush()
                argv = [program, "-b", machine, "-base", hex(_BASE), "/proc/self/fd/0"]
                status = self._wait(argv, image.fileno(), output.fileno(), awaited)
                output.seek(0)
                said = output.read().decode(errors="replace")
        except OSError as error:
            return Unknown(Lack.NOT_DISASSEMBLED, f"nvdisasm: {error}")
        if status:
            return Unknown(Lack.NOT_DISASSEMBLED, said.strip()[-300:] or f"nvdisasm: status {status}")
        texts = {int(address, 16): " ".join(text.split()) for address, text in _LINE.findall(said)}
        if code and _BASE + len(code) - SASS_BYTES not in texts:  # it ignores a failed write, and ends with 0
            return Unknown(Lack.NOT_DISASSEMBLED, "nvdisasm: its output was cut short")
        return texts

    def _wait(self, argv: list[str], image: int, output: int, awaited: Answer) -> int:
        with self._lock:
            if awaited.done():  # it was given up before its turn came
                return 0
            process = subprocess.Popen(argv, stdin=image, stdout=output, stderr=output)
            self._running.add(process)
        # Popen.wait would poll if it were given the time limit, and notice the end up to 50 ms late.
        limit = threading.Timer(PATIENCE, process.kill)
        limit.start()
        try:
            return process.wait()
        finally:
            limit.cancel()
            with self._lock:
                self._running.discard(process)


DISASSEMBLER = Disassembler()
