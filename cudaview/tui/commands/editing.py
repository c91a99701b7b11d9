"""Hands the terminal to the user's editor, at the line under the cursor."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import PurePosixPath

from cudaview.errors import CommandError
from cudaview.model.program import Place
from cudaview.tui.commands.group import CommandGroup

_TAKE_GOTO = ("code", "code-insiders", "codium", "cursor")
_TAKE_A_COLON = ("hx", "helix", "subl", "zed")
# The remote machine's own choice of editor comes first, then the one of this machine's name, and then vi.
_REMOTE_EDITOR = 'exec ${VISUAL:-${EDITOR:-$(command -v "$0" || echo vi)}} "$1" "$2"'


class Editing(CommandGroup):
    def edit(self) -> None:
        at = self._screen.panes.source.line_at_cursor()
        place = Place(file=self._session.machine.absolute(at.file), line=at.line)
        status = self._run(self._command(place))
        self._session.forget_sources()
        self._screen.queue.add(lambda: self._show_again(place, status))

    def _command(self, place: Place) -> list[str]:
        editor = _users_editor()
        if not self._session.machine.name:
            if not shutil.which(editor[0]):
                raise CommandError(f"The editor `{editor[0]}` is not installed. Set EDITOR to yours.")
            return [*editor, *_arguments(editor[0], place)]
        name = PurePosixPath(editor[0]).name
        if name in (*_TAKE_GOTO, *_TAKE_A_COLON):
            name = "vi"
        return self._session.machine.with_users_terminal(
            ["sh", "-c", _REMOTE_EDITOR, name, f"+{place.line}", place.file]
        )

    def _run(self, argv: list[str]) -> int:
        # It blocks, so that nothing is drawn over the editor. A Ctrl-C meant for that must not end the session.
        with self._screen.app.suspend():
            try:
                editor = subprocess.Popen(argv)
            except OSError:  # Textual does not take the terminal back after an exception
                return 127
            ours = signal.signal(signal.SIGINT, signal.SIG_IGN)
            status = editor.wait()
            signal.signal(signal.SIGINT, ours)
        return status

    async def _show_again(self, place: Place, status: int) -> None:
        await self._session.until(lambda snapshot: True)
        await self._screen.reading.show_place(place)
        file = self._screen.panes.source.file
        if status:
            self._screen.tell(f"The editor ended with status {status}.", "warning")
        elif file and file.stale and not self._session.latest.is_dump:
            key = self._screen.appearance.key
            self._screen.tell(f"Rebuild, as with {key('console')}!make, and {key('run')} runs the new program.")


def _users_editor() -> list[str]:
    written = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        return shlex.split(written) or ["vi"]
    except ValueError as error:
        raise CommandError(f"The editor's command cannot be read: {written}. {error}.") from error


def _arguments(editor: str, place: Place) -> list[str]:
    name = PurePosixPath(editor).name
    if name in _TAKE_GOTO:
        return ["--goto", f"{place.file}:{place.line}"]
    if name in _TAKE_A_COLON:
        return [f"{place.file}:{place.line}"]
    return [f"+{place.line}", place.file]
