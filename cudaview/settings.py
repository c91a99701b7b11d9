"""The user's settings file: the theme, the debugger and their own keys. A flag always wins over it."""

from __future__ import annotations

import os.path
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

if TYPE_CHECKING:
    from cudaview.yamlfile import Document

_KEYS = ("version", "theme", "debugger", "debugger_on", "keys")


@dataclass(frozen=True)
class Settings:
    theme: str = ""
    debugger: str = ""  # on this machine
    debugger_on: Mapping[str, str] = field(default_factory=dict)  # by the host, as --ssh names it
    keys: Mapping[str, list[str]] = field(default_factory=dict)  # by the id of an action, as they were written
    document: Document | None = None  # for errors that name a line

    def debugger_for(self, ssh: str, via: str) -> str:
        """Gives the cuda-gdb to use. A path means nothing on another machine, or inside a container."""
        if via:
            return ""
        if ssh:
            return self.debugger_on.get(ssh) or self.debugger_on.get(ssh.rpartition("@")[2], "")
        return self.debugger


def settings_path() -> Path:
    return platformdirs.user_config_path("cudaview") / "settings.yaml"


def load(path: Path | None = None) -> Settings:
    """Reads the user's own file, unless it is given another. Having none is no error."""
    path = path or settings_path()
    if not os.path.lexists(path):
        return Settings()
    from cudaview.yamlfile import Document, suggestion  # YAML is slow to import

    document = Document(path)
    data = _mapping(document, document.data, [], "write one setting on each line, as in `theme: light`")
    if data.get("version", "1") != "1":
        raise document.error(["version"], "this cudaview reads settings of version 1. Upgrade cudaview")
    for key in data.keys() - _KEYS:
        raise document.error([key], f"unknown setting `{key}`. {suggestion(key, _KEYS)}")
    hosts = _mapping(document, data.get("debugger_on"), ["debugger_on"], "below it, write lines of `HOST: PATH`")
    keys = _mapping(document, data.get("keys"), ["keys"], "below it, write lines such as `continue: f5`")
    theme = _text(document, data.get("theme"), ["theme"])
    return Settings(
        theme=str(path.parent / os.path.expanduser(theme)) if "/" in theme or theme.endswith(".yaml") else theme,
        debugger=os.path.expanduser(_text(document, data.get("debugger"), ["debugger"])),
        debugger_on={host: _text(document, gdb, ["debugger_on", host]) for host, gdb in hosts.items()},
        keys={action: _keys(document, action, written) for action, written in keys.items()},
        document=document,
    )


def _mapping(document: Document, value: object, trail: list[str], advice: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise document.error(trail, advice)
    return value or {}


def _text(document: Document, value: object, trail: list[str]) -> str:
    if value is not None and not isinstance(value, str):
        raise document.error(trail, f"`{trail[-1]}` takes one name or path")
    return value or ""


def _keys(document: Document, action: str, written: object) -> list[str]:
    keys = written if isinstance(written, list) else [written]
    if not all(isinstance(key, str) and key for key in keys):
        raise document.error(
            ["keys", action], f'`{action}` takes a key or a list of keys. Put quotes round a sign: "#"'
        )
    return list(map(str, keys))
