"""Runs cudaview under pexpect, and reads its screen through a terminal emulator."""

import base64
import contextlib
import os
import re
import sys
import time
from pathlib import Path

import pexpect
import pyte

CTRL_C, CTRL_Q, ENTER, ESCAPE, TAB = "\x03", "\x11", "\r", "\x1b", "\t"
UP, DOWN, RIGHT, LEFT, DELETE = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[3~"
PAGE_UP, PAGE_DOWN, HOME, END, SHIFT_DOWN = "\x1b[5~", "\x1b[6~", "\x1b[H", "\x1b[F", "\x1b[1;2B"
CTRL_E, CTRL_P, CERTAIN_ESCAPE = "\x05", "\x10", "\x1b[27u"
_COPY = re.compile(rb"\x1b\]52;c?;([^\a]*)\a")
PATIENCE = int(os.environ.get("CUDAVIEW_TEST_PATIENCE", 60))  # seconds after which a test has hung


def click_at(x, y):
    return f"\x1b[<0;{x + 1};{y + 1}M\x1b[<0;{x + 1};{y + 1}m"


def drag_between(x, y, to_x, to_y):
    end = f"{to_x + 1};{to_y + 1}"
    return f"\x1b[<0;{x + 1};{y + 1}M\x1b[<32;{end}M\x1b[<0;{end}m"


def descendants(root):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [root]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found[1:]


class Terminal:
    def __init__(self, *args, size=(160, 48), env=None, command=(sys.executable, "-m", "cudaview"), cwd=None):
        self.screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.raw, self.expects_bug = b"", False
        environment = {
            **os.environ,
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LC_ALL": "C.UTF-8",
            **dict.fromkeys(
                ("TMUX", "DISPLAY", "WAYLAND_DISPLAY", "VISUAL"), ""
            ),  # the developer's own clipboard and editor
            **(env or {}),
        }
        for name in ("COLUMNS", "LINES"):
            environment.pop(name, None)
        argv = [*command, *map(str, args)]
        self.child = pexpect.spawn(argv[0], argv[1:], env=environment, dimensions=size[::-1], cwd=cwd)
        self.child.delaybeforesend = self.child.delayafterread = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.child.isalive():
            self.child.terminate()
            self.wait_for_exit()
        self.child.close()

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def read(self, timeout=PATIENCE):
        self.feed(self.child.read_nonblocking(1 << 16, timeout))

    def feed(self, data):
        self.raw += data
        self._stream.feed(data)

    def send(self, keys):
        self.child.send(keys)
        return self

    def escape(self):
        """In the kitty protocol's spelling, which the next key cannot be taken as part of."""
        return self.send(CERTAIN_ESCAPE)

    def until(self, condition, wanted="the condition"):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.expects_bug or b"A bug in cudaview" not in self.raw[-(1 << 17) :], self.text
            try:
                if time.monotonic() > deadline:
                    raise pexpect.TIMEOUT("")
                self.read()
            except (pexpect.TIMEOUT, pexpect.EOF) as error:
                raise AssertionError(f"{type(error).__name__} before {wanted}:\n{self.text}") from None
        return self

    def shows(self, *patterns):
        text = self.text
        return all(re.search(pattern, text) for pattern in patterns)

    def see(self, *patterns):
        """Waits until every pattern is on the screen at once."""
        return self.until(lambda: self.shows(*patterns), patterns)

    def where(self, pattern):
        """The column and the line at which a pattern first shows."""
        self.see(pattern)
        y, match = next((y, m) for y, line in enumerate(self.screen.display) if (m := re.search(pattern, line)))
        return match.start(), y

    def click(self, pattern, offset=0):
        x, y = self.where(pattern)
        return self.send(click_at(x + offset, y))

    def drag(self, pattern, right=0, down=0):
        x, y = self.where(pattern)
        return self.send(drag_between(x, y, x + right, y + down))

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self.screen.reset()
        self.child.setwinsize(lines, columns)
        return self

    def copied(self, keys):
        """Types some keys, and gives the text that they send to the clipboard."""
        before = len(self.raw)
        self.send(keys).until(lambda: _COPY.search(self.raw, before), "a copy")
        return base64.b64decode(_COPY.search(self.raw, before)[1]).decode()

    def descendants(self):
        return descendants(self.child.pid)

    def wait_for_exit(self):
        try:
            while True:
                self.read()
        except pexpect.EOF:
            return self.child.wait()

    def quit(self):
        """A second Ctrl-Q answers the question that a crashed program gets."""
        self.send(CTRL_Q)
        with contextlib.suppress(pexpect.EOF):
            while "Quit?" not in self.text:
                self.read()
            self.send(CTRL_Q)
        return self.wait_for_exit()
