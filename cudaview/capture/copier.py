"""SOURCE QUESTION ANSWER. Copies a pipe to standard error, until its last writer or the reader has gone.

It is run as a script, beside a job that it may outlive. It keeps the start, the end and the errors of what it copies.
Once QUESTION is closed, it writes to ANSWER a line with the count of bytes that it has not kept, and then the rest.
"""

import fcntl
import os
import select
import sys

FIRST, OF_ERRORS, LAST = 4 << 20, 4 << 20, 8 << 20  # bytes
_BLOCK = 1 << 16
_STDERR = 2
_CUES = (b"Traceback (most", b"Error", b"error", b"Assertion", b"coredump")


class _Kept:
    def __init__(self) -> None:
        self.early, self.late, self.dropped = bytearray(), bytearray(), 0
        self._is_in_error = False

    def add(self, data: bytes) -> None:
        self.late += data
        while len(self.late) > LAST + _BLOCK:
            block = self.late[: self.late.rfind(b"\n", 0, _BLOCK) + 1 or _BLOCK]
            del self.late[: len(block)]
            follows, self._is_in_error = self._is_in_error, any(cue in block for cue in _CUES)
            if len(self.early) < FIRST + OF_ERRORS * (follows or self._is_in_error):
                self.early += block
            else:
                self.dropped += len(block)


def _deliver(data: bytes) -> bool:
    """Says whether there is still a reader."""
    while data:
        try:
            data = data[os.write(_STDERR, data) :]
        except BlockingIOError:  # another program has made the pipe so
            select.select([], [_STDERR], [])
        except BrokenPipeError:
            return False
        except OSError:  # a full disk costs the job its words, and no more
            break
    return True


def _answer(kept: _Kept, answer: int) -> None:
    try:
        with open(answer, "wb") as file:
            file.writelines([b"%d\n" % kept.dropped, kept.early, kept.late])
    except OSError:  # nobody is left to ask
        pass


def main(source: int, question: int, answer: int) -> None:
    kept, waiting, has_answered = _Kept(), select.poll(), False
    waiting.register(source, select.POLLIN)
    waiting.register(question, select.POLLIN)
    waiting.register(_STDERR, 0)  # a pipe still tells when its reader has gone
    while _STDERR not in (ready := dict(waiting.poll())):
        if source in ready:
            data = os.read(source, fcntl.fcntl(source, fcntl.F_GETPIPE_SZ))  # all that the pipe can hold
            kept.add(data)
            if not (data and _deliver(data)):
                break
        if question in ready:
            waiting.unregister(question)
            _answer(kept, answer)
            has_answered = True
    os.close(source)
    if not has_answered:
        _answer(kept, answer)


if __name__ == "__main__":
    main(*map(int, sys.argv[-3:]))
