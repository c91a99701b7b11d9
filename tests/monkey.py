"""Sends seeded keys, clicks, drags, pastes and resizes to the real program, often several in one write."""

import contextlib
import random
import string
import time
from pathlib import Path

import pexpect

from tests import terminal as keys
from tests.rig import toolchain
from tests.terminal import CERTAIN_ESCAPE, CTRL_Q, Terminal, click_at, drag_between

# No `!`, `|`, `/` or `~`, so that it can start no shell, and write nothing outside its own folder.
CHARACTERS = string.ascii_letters + string.digits + " []{}<>()+-=:?.@%*,\"'\\é漢"
SPECIAL = (
    *(keys.UP, keys.DOWN, keys.LEFT, keys.RIGHT, keys.PAGE_UP, keys.PAGE_DOWN, keys.HOME, keys.END, keys.DELETE),
    *(keys.TAB, "\x1b[Z", keys.ENTER, keys.ENTER, "\x7f", "\x15", keys.SHIFT_DOWN, "\x1b[1;2A", keys.CTRL_P),
)
CLOSING = ("q", CERTAIN_ESCAPE, keys.CTRL_C, keys.ENTER)  # each can end a replay or a log
# Whole commands, which chance would never spell. Each is one event.
COMMANDS = (
    *("r", "ry", "c", "e", "n", "H", "v", "V", keys.CTRL_C, "B9\r", "B12 if i > 3\r", "windex\r", "wi\r", "wnope\r"),
    *("mtable 32x32\r", "mindices 64\r", "mtile\r", "WthreadIdx.x\r", "=threadIdx.x > 250\r", "Ffaulted\r", "F\x15\r"),
    *("gblock 1 thread 3\r", "ogather\r", "omain\r", "/index\r", "/9999\r", ":info cuda warps\r", ":bt\r", "li {i}\r"),
    *("6%", "6p7\r", "@i\r", "6\r", keys.CTRL_E),
)
SIZES = ((80, 24), (120, 35), (160, 48), (100, 30), (40, 12), (20, 5), (8, 3), (1, 1), (250, 70))
_QUIET, _LONGEST_WAIT = 0.02, 0.4  # seconds


def screens():
    """The command line for each kind of screen that needs no tool."""
    return {
        "fault": ["demo"],
        "barrier": ["demo", "divergent-barrier"],
        "mask": ["demo", "mask-mismatch"],
        "replay": ["replay", toolchain.DATA / "version-1/session.trace"],
        "log": ["--program", "./missing", toolchain.DATA / "logs/tools.log"],
    }


class Monkey:
    def __init__(self, args, seed, folder: Path):
        self._args, self._folder, self._random = args, folder, random.Random(seed)
        self._is_debugger = not any(str(word).endswith((".trace", ".log")) for word in args)
        self._size = SIZES[0]
        self.sent = []

    def play(self, events):
        """Starts the program again whenever a key has closed it. Any bug that it has logged is a failure."""
        while len(self.sent) < events:
            home = {name: str(self._folder / name.lower()) for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME")}
            self._size = self._random.choice(SIZES[:3])
            with Terminal(*self._args, size=self._size, cwd=self._folder, env={**home, "EDITOR": "true"}) as terminal:
                terminal.see("help")
                status, ending = self._until_closed(terminal.child, events)
            bugs = [log.read_text() for log in self._folder.glob("xdg_state_home/cudaview/logs/*.bug")]
            story = f"{''.join(bugs) or ending.decode(errors='replace')}\nafter {self.sent[-40:]}"
            assert not bugs and b"Traceback" not in ending and status in (0, 2), story  # 2: the log's missing program

    def _until_closed(self, child, events):
        self._printed = b""
        with contextlib.suppress(pexpect.EOF):
            while len(self.sent) < events:
                self._burst(child)
                self._wait(child)
            deadline = time.monotonic() + keys.PATIENCE
            while time.monotonic() < deadline:  # it must still listen. An editor or a question can take one Ctrl-Q
                child.send(CTRL_Q)
                self._wait(child, quiet=_LONGEST_WAIT)
            raise AssertionError(f"It no longer answers, after {self.sent[-40:]}")
        return child.wait(), self._printed

    def _wait(self, child, quiet=_QUIET):
        """The output is not emulated, which would take most of the time."""
        deadline = time.monotonic() + _LONGEST_WAIT
        with contextlib.suppress(pexpect.TIMEOUT):
            while time.monotonic() < deadline:
                self._printed = self._printed[-20_000:] + child.read_nonblocking(1 << 16, quiet)

    def _burst(self, child):
        chance = self._random
        if chance.random() < 0.04:
            self._size = chance.choice(SIZES[: chance.choice((3, 3, len(SIZES)))])
            child.setwinsize(*reversed(self._size))
            self.sent.append(self._size)
        burst = []
        for _ in range(chance.choice((1, 1, 2, 3, 5, 12))):
            burst += [self._event()] * chance.choice((1, 1, 1, 2))
        self.sent += burst
        child.send("".join(burst))

    def _event(self):
        chance = self._random
        kind = chance.choices(["key", "special", "mouse", "command", "paste"], [35, 30, 20, 14, 1])[0]
        if kind == "mouse":
            return self._mouse()
        if kind == "paste":
            return "\x1b[200~a[b] \x07 pasted\nlines\x1b[201~"
        if kind == "command" and self._is_debugger:
            return CERTAIN_ESCAPE * 3 + chance.choice(COMMANDS)
        key = chance.choice(CHARACTERS if kind == "key" else (*SPECIAL, CERTAIN_ESCAPE))
        if key in CLOSING and not self._is_debugger and chance.random() < 0.98:
            return self._event()
        return key

    def _mouse(self):
        def somewhere():
            return [self._random.randrange(cells) for cells in self._size]

        x, y = somewhere()
        wheel = f"\x1b[<{self._random.choice((64, 65, 66, 67))};{x + 1};{y + 1}M"
        return self._random.choice([click_at(x, y), click_at(x, y), drag_between(x, y, *somewhere()), wheel])
