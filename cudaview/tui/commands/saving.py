"""Saves a GPU dump, a bundle, an array, the log, or the session as a recipe."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from pathlib import Path

from cudaview.binary.kinds import BUNDLE_SUFFIX
from cudaview.errors import CommandError
from cudaview.session.state.log import write_csv
from cudaview.text import counted, size_in_words
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.dialogs import Choice
from cudaview.tui.prompt import Question


class Saving(CommandGroup):
    def ask_dump(self) -> None:
        kinds = {"b": "a bundle: the dump, source, focus, watches and arrays in one file"}
        if self._session.latest.rewind:
            kinds = {"b": "a bundle: this rewind, with its source, watches and arrays, in one file"}
        elif not self._session.latest.is_dump:
            kinds = {"d": "a dump", "m": "a dump with global memory, which can be large", **kinds}
            kinds["a"] = "a bundle with all global memory"
        why = "A bundle opens where you are now, on a machine with no GPU."
        self._screen.overlay.open(Choice("Save", why, kinds, self._ask_dumps_name))

    def _ask_dumps_name(self, kind: str) -> None:
        machine, queue, with_memory = self._session.machine.name, self._screen.queue, kind in ("m", "a")
        if kind in ("d", "m"):
            answer = queue.answering(lambda name: self.save_dump(name, with_memory))
            self._ask_name(f"save the dump{f' on {machine}' * bool(machine)} as> ", answer, _dated(".core"))
        elif kind:
            answer = queue.answering(lambda name: self._save_bundle(name, with_memory))
            self.ask_local_name("bundle", answer, _dated(BUNDLE_SUFFIX))

    def ask_local_name(self, what: str, answer: Callable[[str], None], usual: str) -> None:
        here = " on this machine" if self._session.machine.name else ""
        self._ask_name(f"save the {what}{here} as> ", answer, usual)

    def _ask_name(self, label: str, answer: Callable[[str], None], usual: str) -> None:
        self._screen.ask(Question(label, lambda name: answer(name.strip() or usual), text=usual, is_suggestion=True))

    async def save_dump(self, name: str, with_memory: bool = False) -> None:
        self._screen.tell("Saving a dump…")
        path, machine = await self._session.save_dump(name or _dated(".core"), with_memory), self._session.machine.name
        self._screen.tell(
            f"Saved {f'{machine}:' * bool(machine)}{path}, with{'out' * (not with_memory)} global memory."
        )

    async def _save_bundle(self, name: str, with_memory: bool) -> None:
        path, packing = _new_file(name), await self._session.bundle.plan(with_memory)
        if await self._screen.choose(f"{path.name} will hold", "\n".join(packing.contents), {"y": "write it"}):
            self._screen.tell("Saving a bundle…")
            await self._session.bundle.save(path, packing)
            size = size_in_words(path.stat().st_size)
            self._screen.tell(f"Saved {size}. To open it: cudaview {shlex.quote(str(path))}")

    def ask_array_or_log(self) -> None:
        if self._screen.panes.log_table.display:
            self.ask_local_name("log", self._save_log, "log.csv")
        else:
            array = self._screen.arrays.open_array()
            self.ask_local_name("array", lambda name: self._screen.arrays.save(array, _new_file(name)), "array.npy")

    def _save_log(self, name: str) -> None:
        path, rows = _new_file(name), self._screen.panes.log_table.log_rows
        write_csv(path, {None: rows})
        self._screen.tell(f"Saved {counted(len(rows), 'row')} in {path}.")

    def ask_recipe(self) -> None:
        self.ask_local_name("recipe", self._screen.queue.answering(self._save_recipe), "session.yaml")

    async def _save_recipe(self, path: str) -> None:
        steps, left_out = self._session.save_recipe(Path(path).expanduser()), self._session.journal.left_out
        without = f", without {'; '.join(left_out)}" if left_out else ""
        self._screen.tell(f"Saved {counted(steps, 'step')}{without}. To play them: cudaview run {shlex.quote(path)}")


def _dated(suffix: str) -> str:
    return time.strftime("gpu-%Y%m%d-%H%M%S") + suffix


def _new_file(name: str) -> Path:
    if (path := Path(name).expanduser()).exists():
        raise CommandError(f"{path} exists already. Choose another name.")
    return path
