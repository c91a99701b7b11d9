"""Console commands that would crash cuda-gdb, take the terminal or mislead."""

from __future__ import annotations

import re

from cudaview.errors import CommandError
from cudaview.mi.console import abbreviates, split
from cudaview.model.snapshot import Snapshot


def _table(reasons: dict[str, str]) -> list[tuple[str, int, str]]:
    """A key lists commands. The part of each before a `*` is its shortest abbreviation."""
    return [
        (word.replace("*", ""), len(word.partition("*")[0]), reason)
        for words, reason in reasons.items()
        for word in words.split()
    ]


_ALWAYS = _table(
    {
        "la*yout tu*i foc*us fs wi*nheight wh ref*resh upd*ate": "cuda-gdb's own screen would draw over this one",
        "ed*it expl*ore pi python-i*nteractive gr guile-*repl": "it would read cudaview's commands as its input",
        "new-*ui interp*reter-exec": "a second interpreter can crash cuda-gdb",
        "| pip*e": "its shell would write into cuda-gdb's replies. Use `set logging enabled on`, then `shell`",
        "tty": "the program needs the terminal that the Output pane shows",
    }
)
_IN_A_DUMP = _table(
    {
        "det*ach disc*onnect k*ill r*un start starti at*tach tar*get cor*e-file": "leaving a dump crashes cuda-gdb 12."
        " Open the other target in a cudaview of its own",
        "fil*e exe*c-file sy*mbol-file": "loading a program after a dump wrecks the stack. Start with --program PATH",
    }
)
_SETTINGS = _table({"mi-*async target-a*sync non-*stop inferior-*tty ann*otate": "cudaview depends on that setting"})
_WATCHES = _table({"wa*tch rw*atch aw*atch": "cuda-gdb accepts it, but a GPU has no watchpoints. Press w, or h first"})
_RESUMING = _table({"c fg cont*inue n*ext s step si stepi ni nexti fin*ish u unt*il adv*ance j*ump": ""})
_WRAPPER = re.compile(r"\s*(?:w(?:ith)?\s.*?\s--|t(?:hread)?\s+ap\w*(?:\s+(?:all|[\d.-]+|-\w+))+|t[af]aas|faas)\s+")


def _refuse(word: str, table: list[tuple[str, int, str]]) -> None:
    for full, shortest, reason in table:
        if abbreviates(word, full, shortest):
            raise CommandError(f"`{full}` is refused: {reason}.")


def _inner(command: str) -> str:
    while wrapper := _WRAPPER.match(command):
        command = command[wrapper.end() :]
    return command


def vetted(command: str, state: Snapshot) -> str:
    """The command, or one that is safe in its place. Raises CommandError if there is none."""
    word, rest = split(_inner(command))
    _refuse(word, _ALWAYS + _IN_A_DUMP * state.is_dump + _WATCHES * bool(state.focus))
    if word == "set":
        _refuse(split(rest)[0], _SETTINGS)
    if state.is_dump and abbreviates(word, "disassemble", 5):  # a dump holds cubins, and not instruction memory
        return re.sub(r"(?<=\w)\s*/([ms]*)[rb]([ms]*)", lambda m: f" /{m[1]}{m[2]}".rstrip("/"), command, count=1)
    return command


def lists_threads(command: str) -> bool:
    """`info threads`, which crashes 13.2 on a dump."""
    word, rest = split(_inner(command))
    return abbreviates(word, "info", 1) and abbreviates(split(rest)[0], "threads", 2)


def resumes(command: str) -> bool:
    return any(abbreviates(split(_inner(command))[0], full, shortest) for full, shortest, _ in _RESUMING)
