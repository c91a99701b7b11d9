"""Console commands that would crash cuda-gdb, take the terminal or mislead."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.mi.console import abbreviates, split
from cudaview.model.claims import Advice
from cudaview.model.facts.remedies import WatchAtEachStop
from cudaview.model.snapshot import Snapshot


class _Refusal(NamedTuple):
    commands: str  # with spaces between them. The part of each before a `*` is its shortest abbreviation
    reason: str
    advice: Advice | None = None


_ALWAYS = (
    _Refusal("la*yout tu*i foc*us fs wi*nheight wh ref*resh upd*ate", "cuda-gdb's own screen would draw over this one"),
    _Refusal("ed*it expl*ore pi python-i*nteractive gr guile-*repl", "it would read cudaview's commands as its input"),
    _Refusal("new-*ui interp*reter-exec", "a second interpreter can crash cuda-gdb"),
    _Refusal("| pip*e", "its shell would write into cuda-gdb's replies. Use `set logging enabled on`, then `shell`"),
    _Refusal("tty", "the program needs the terminal from which cudaview reads its output"),
)
_IN_A_DUMP = (
    _Refusal(
        "det*ach disc*onnect k*ill r*un start starti at*tach tar*get cor*e-file",
        "leaving a dump crashes cuda-gdb 12. Open the other target in a cudaview of its own",
    ),
    _Refusal(
        "fil*e exe*c-file sy*mbol-file", "loading a program after a dump wrecks the stack. Start with --program PATH"
    ),
)
_ON_THE_GPU = (
    _Refusal("wa*tch rw*atch aw*atch", "cuda-gdb accepts it, but a GPU has no watchpoints", WatchAtEachStop()),
)
_SETTINGS = (_Refusal("mi-*async target-a*sync non-*stop inferior-*tty ann*otate", "cudaview depends on that setting"),)
_SETTING_UP = "uns*et ha*ndle define doc*ument alias dir*ectory cd path skip macro disp*lay und*isplay"
_RESUMING = "c fg cont*inue n*ext s step si stepi ni nexti fin*ish u unt*il adv*ance j*ump"

# `with SETTING --`, `thread apply THREADS`, `taas`, `tfaas` and `faas` each run the command that follows them.
_WRAPPER = re.compile(r"\s*(?:w(?:ith)?\s.*?\s--|t(?:hread)?\s+ap\w*(?:\s+(?:all|[\d.-]+|-\w+))+|t[af]aas|faas)\s+")
_RAW_BYTES_MODIFIER = re.compile(r"(?<=\w)\s*/(?P<before>[ms]*)[rb](?P<after>[ms]*)")


def vetted(command: str, state: Snapshot) -> str:
    """Returns the command, or one that is safe in its place. Raises CommandError if there is none."""
    word, rest = split(_unwrapped(command))
    _refuse(word, _ALWAYS)
    if state.is_dump:
        _refuse(word, _IN_A_DUMP)
    if state.focus:
        _refuse(word, _ON_THE_GPU)
    if word == "set":
        setting, _ = split(rest)
        _refuse(setting, _SETTINGS)
    if state.is_dump and _meant(word, "disas*semble"):  # a dump holds cubins, and not instruction memory
        return _RAW_BYTES_MODIFIER.sub(_other_modifiers, command, count=1)
    return command


def lists_threads(command: str) -> bool:
    """Recognises `info threads`, which crashes 13.2 on a dump."""
    word, rest = split(_unwrapped(command))
    subject, _ = split(rest)
    return bool(_meant(word, "i*nfo") and _meant(subject, "th*reads"))


def resumes(command: str) -> bool:
    word, _ = split(_unwrapped(command))
    return bool(_meant(word, _RESUMING))


def ends_the_run(command: str) -> bool:
    word, _ = split(_unwrapped(command))
    return bool(_meant(word, "k*ill r*un start starti sig*nal att*ach core*-file"))


def starts_a_run(command: str) -> bool:
    word, _ = split(_unwrapped(command))
    return bool(_meant(word, "r*un start starti"))


def lasting_part(command: str) -> str:
    """Gives what a new cuda-gdb must be told, to be set up as this command left the old one."""
    word, rest = split(command)
    if starts_a_run(command):
        return f"set args {rest}" if rest else ""
    if word == "set":
        setting, value = split(rest)
        is_assignment = _meant(setting, "var*iable") or re.match(r"[^\s=]*\s*([-+*/|&^]?=|\+\+|--)", rest)
        return command if (setting and value and not is_assignment) or _meant(setting, "arg*s") else ""
    return command if _meant(word, _SETTING_UP) else ""


def lets_go(command: str) -> bool:
    """Recognises the commands after which a process that has crashed meets its end."""
    word, _ = split(_unwrapped(command))
    return bool(_meant(word, "det*ach disc*onnect"))


def _meant(word: str, commands: str) -> str:
    """Gives the full name of the command that a word stands for, if it is among these."""
    for spelling in commands.split():
        shortest, _, rest = spelling.partition("*")
        if abbreviates(word, shortest + rest, len(shortest)):
            return shortest + rest
    return ""


def _refuse(word: str, refusals: Iterable[_Refusal]) -> None:
    for refusal in refusals:
        if name := _meant(word, refusal.commands):
            raise CommandError(f"`{name}` is refused: {refusal.reason}.", refusal.advice)


def _unwrapped(command: str) -> str:
    while wrapper := _WRAPPER.match(command):
        command = command[wrapper.end() :]
    return command


def _other_modifiers(match: re.Match[str]) -> str:
    others = match["before"] + match["after"]
    return f" /{others}" if others else " "
