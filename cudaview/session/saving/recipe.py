"""Writes a session's journal as a recipe that runs from another checkout too."""

from __future__ import annotations

import errno
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cudaview.errors import CommandError
from cudaview.machine.base import Machine
from cudaview.model.secrets import secrets_in
from cudaview.model.target import Attach, Dump, Program, Target
from cudaview.session.commands.journal import LOG_FILE, Journal, LocalFile, Location


def write_recipe(path: Path, journal: Journal, machine: Machine, target: Target) -> None:
    import yaml

    folder = path.absolute().parent
    named: dict[str, Any] = {"demo": journal.demo} if journal.demo else _named(target, machine, folder)
    named = {key: value for key, value in (named | machine.describe()).items() if value and value != "."}
    steps = _portable(journal.steps, path, machine)
    recipe = {"version": 1, "target": named, "steps": steps}
    secrets = secrets_in(named.get("args", ()), named.get("env", {}))
    for text in _texts_in([named.get("via", ""), steps]):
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


def _named(target: Target, machine: Machine, folder: Path) -> dict[str, Any]:
    def relative(file: str) -> str:
        return file if machine.name else os.path.join(".", os.path.relpath(file, folder))

    if isinstance(target, Attach):
        return {"attach": target.pid}
    if isinstance(target, Dump):
        files = {"core": target.path, "host_core": target.host_core, "program": target.program}
        return {key: relative(file) for key, file in files.items() if file}
    program, args = _as_typed(target)
    name, cwd = posixpath.basename(program), os.path.abspath(target.cwd or ".")
    is_installed = machine.which(name)[:1] == [program] and not (folder / name).exists()
    if not machine.name:
        args = [os.path.relpath(word, cwd) if _is_under(word, folder) else word for word in args]
    named = {"program": name if is_installed else relative(program), "args": args, "env": dict(target.env)}
    cwd = target.cwd if machine.name else os.path.relpath(cwd, folder)
    return named | {"stdin": target.stdin and relative(target.stdin), "cwd": cwd}


def _as_typed(program: Program) -> tuple[str, list[str]]:
    args = list(program.args)
    return (program.script, args[args.index(program.script) + 1 :]) if program.script in args else (program.path, args)


def _is_under(path: str, folder: Path) -> bool:
    return path.startswith("/") and Path(os.path.normpath(path)).is_relative_to(folder)


def _portable(value: Any, path: Path, machine: Machine) -> Any:
    folder = path.absolute().parent
    if isinstance(value, dict):
        return {key: _portable(part, path, machine) for key, part in value.items()}
    if isinstance(value, list):
        return [_portable(part, path, machine) for part in value]
    if isinstance(value, LocalFile):
        return f"{path.stem}.csv" if value is LOG_FILE else os.path.relpath(value, folder)
    if isinstance(value, Location) and value.startswith("/"):  # cuda-gdb takes any tail of a source's path
        return (
            os.path.relpath(value, folder)
            if _is_under(value, folder) and not machine.name
            else posixpath.basename(value)
        )
    return str(value) if isinstance(value, str) else value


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
