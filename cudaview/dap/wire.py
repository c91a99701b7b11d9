"""DAP's messages on a pair of streams."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

Json = dict[str, Any]
LARGEST_MESSAGE = 1 << 24  # bytes
_LONGEST_HEADER = 1 << 12


class Wire:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing, self._numbers = incoming, outgoing, itertools.count(1)

    @classmethod
    def of_this_process(cls) -> Wire:
        """Takes standard input and output for itself, so that no child and no stray print can reach them."""
        wire = cls(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        return wire

    def requests(self) -> Iterator[Json | str]:
        """Gives each request, or what is wrong with it, until the client has gone. It blocks."""
        size, has_header = None, False
        with contextlib.suppress(OSError):
            while line := self._incoming.readline(_LONGEST_HEADER):
                if line.strip():
                    length = re.search(rb"content-length: *(\d{1,15})\s*$", line, re.IGNORECASE)
                    size, has_header = int(length[1]) if length else size, True
                elif has_header:
                    yield "A message needs a Content-Length." if size is None else self._body(size)
                    size, has_header = None, False

    def _body(self, size: int) -> Json | str:
        if size > LARGEST_MESSAGE:  # its text is then passed over, as far as the next header
            return f"A message may have at most {LARGEST_MESSAGE >> 20} MiB."
        try:
            message = json.loads(self._incoming.read(size))
        except (ValueError, RecursionError):
            return "That message is not JSON."
        is_request = isinstance(message, dict) and type(message.get("seq")) is int
        return message if is_request and isinstance(message.get("command"), str) else "That message is no request."

    def _send(self, message: Json) -> None:
        # An editor's parser refuses half of a surrogate pair, which stands for a byte that is not UTF-8.
        body = json.dumps({"seq": next(self._numbers), **message}, ensure_ascii=False).encode(errors="replace")
        with contextlib.suppress(OSError):  # the end of its requests follows
            self._outgoing.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self._outgoing.flush()

    def event(self, name: str, **body: object) -> None:
        self._send({"type": "event", "event": name, "body": body})

    def respond(self, request: Json, body: Json | None = None, error: str = "") -> None:
        head = {"type": "response", "request_seq": request["seq"], "command": request["command"], "success": not error}
        if error:
            # Braces in a format name variables, so the text is one of those.
            details = {"id": 1, "format": "{text}", "variables": {"text": error}}
            head["message"], body = error, {"error": details}
        self._send(head if body is None else {**head, "body": body})
