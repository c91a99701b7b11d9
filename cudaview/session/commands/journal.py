"""What has been done in a session, as the steps of a recipe."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cudaview.errors import CommandError
from cudaview.machine.base import Machine
from cudaview.model.gpu import Focus
from cudaview.model.program import Breakpoint, BreakpointKind, BreakpointState
from cudaview.model.secrets import secrets_in
from cudaview.model.target import Attach, Dump, Target


class Journal:
    def __init__(self, demo: str = "") -> None:
        # `demo` is its name, if the target is one.
        self.steps: list[Any] = []
        self._demo = demo
        self._resumed_at, self._resumed_step = 0.0, 0

    def add(self, verb: str, value: Any = None) -> None:
        """Adds a step. Of several moves of the focus, only the last is kept."""
        if verb == "focus" and "frame" not in value:
            while self.steps and isinstance(self.steps[-1], dict) and "focus" in self.steps[-1]:
                self.steps.pop()
        self.steps.append(verb if value is None else {verb: value})

    def focused(self, focus: Focus, among_kernels: bool) -> None:
        kernel = {"kernel": focus.kernel} if among_kernels else {}
        self.add("focus", {**kernel, "block": list(focus.block), "thread": list(focus.thread)})

    def watched(self, expression: str, in_lanes: bool) -> None:
        self.add("watch", expression)
        if in_lanes:
            self.add("lanes", expression)

    def switched(self, breakpoints: Iterable[Breakpoint], number: int, on: bool) -> None:
        """Notes that a plain breakpoint is on or off. A recipe has no disabled ones, so it is set or deleted."""
        for changed in (breakpoint for breakpoint in breakpoints if breakpoint.number == number):
            if changed.kind is not BreakpointKind.BREAKPOINT:
                continue
            if on and changed.condition:
                self.add("break", {"at": changed.request, "if": changed.condition})
            elif on:
                self.add("break", changed.request)
            elif changed.state is not BreakpointState.DISABLED:
                self.add("delete", changed.request)

    def resumed(self, verb: str, location: str) -> None:
        self._resumed_at, self._resumed_step = time.monotonic(), len(self.steps)
        self.add(verb, location or None)

    def interrupted(self) -> None:
        if self._resumed_step < len(self.steps):
            self.steps[self._resumed_step] = {"interrupt": {"after": f"{time.monotonic() - self._resumed_at:.1f}s"}}

    def save(self, path: Path, machine: Machine, target: Target) -> None:
        import yaml

        def relative(file: str) -> str:
            return file if machine.name else os.path.join(".", os.path.relpath(file, path.absolute().parent))

        named: dict[str, Any]
        if self._demo:
            named = {"demo": self._demo}
        elif isinstance(target, Attach):
            named = {"attach": target.pid}
        elif isinstance(target, Dump):
            files = {"core": target.path, "host_core": target.host_core, "program": target.program}
            named = {key: relative(file) for key, file in files.items() if file}
        else:
            named = {"program": relative(target.path), "args": list(target.args), "env": dict(target.env)}
            named["stdin"] = target.stdin and relative(target.stdin)
            named["cwd"] = target.cwd if machine.name else os.path.relpath(target.cwd or ".", path.absolute().parent)
        named = {key: value for key, value in (named | machine.describe()).items() if value and value != "."}
        recipe = {"version": 1, "target": named, "steps": self.steps}
        secrets = secrets_in(named.get("args", ()), named.get("env", {}))
        for text in _texts_in([named.get("via", ""), self.steps]):
            secrets |= secrets_in([text]) | secrets_in(text.split())
        names = list(secrets.values())  # each needs a variable of its own
        secrets = {secret: f"{name}{names[:at].count(name) or ''}" for at, (secret, name) in enumerate(secrets.items())}
        recipe = _with_variables(recipe, secrets)
        if secrets:
            recipe = {"version": 1, "vars": dict.fromkeys(secrets.values()), **recipe}
        text = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, allow_unicode=True, width=10**6)
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # the first of its steps would pass for the whole
                path.unlink(missing_ok=True)
            raise CommandError(f"{path} cannot be written: {error.strerror}.") from error


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part)


def _with_variables(value: Any, secrets: Mapping[str, str]) -> Any:
    """Escapes what looks like a variable, and puts one in place of each secret. `--set` must then give it."""
    if isinstance(value, dict):
        return {key: _with_variables(part, secrets) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_variables(part, secrets) for part in value]
    if not isinstance(value, str):
        return value
    wanted = [rf"(?<![\w.-]){re.escape(secret)}(?![\w.-])" for secret in sorted(secrets, key=len, reverse=True)]
    return re.sub(
        "|".join([*wanted, r"\$\{"]), lambda at: f"${{{secrets[at[0]]}}}" if at[0] in secrets else "$${", value
    )
