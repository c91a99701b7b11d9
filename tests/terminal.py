"""Runs cudaview under pexpect, and reads its screen through a terminal emulator."""

import os
import re
import sys
import time
from pathlib import Path

import pexpect
import pyte

CTRL_C, CTRL_Q, ENTER, ESCAPE, TAB = "\x03", "\x11", "\r", "\x1b", "\t"
UP, DOWN, RIGHT, LEFT, DELETE = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[3~"
PAGE_DOWN = "\x1b[6~"
PATIENCE = int(os.environ.get("CUDAVIEW_TEST_PATIENCE", 60))  # seconds after which a test has hung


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
        self.raw = b""
        environment = {
            **os.environ,
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LC_ALL": "C.UTF-8",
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
        return self.send("\x1b[27u")

    def until(self, condition, wanted="the condition"):
        deadline = time.monotonic() + PATIENCE
        while not condition():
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

    def click(self, pattern, offset=0):
        self.see(pattern)
        y, match = next((y, m) for y, line in enumerate(self.screen.display) if (m := re.search(pattern, line)))
        at = f"{match.start() + offset + 1};{y + 1}"
        return self.send(f"\x1b[<0;{at}M\x1b[<0;{at}m")

    def descendants(self):
        return descendants(self.child.pid)

    def wait_for_exit(self):
        try:
            while True:
                self.read()
        except pexpect.EOF:
            return self.child.wait()

    def quit(self):
        return self.send(CTRL_Q).wait_for_exit()
