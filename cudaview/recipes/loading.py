"""Reads a recipe, and validates all of it before anything starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cudaview.errors import CudaviewError
from cudaview.recipes import verbs
from cudaview.recipes.verbs import VERBS, Keys
from cudaview.yamlfile import Document, Trail, suggestion

K = TypeVar("K", bound=Keys)
LONGEST_VALUE = 1 << 20  # once its variables are filled in
_VARIABLE = re.compile(r"\$(\$?)\{([^{}]*)\}")
_LOOP_VARIABLES = {"repeat": ("i",), "warp": ("i", "sm", "warp"), "lane": ("i", "lane"), "hit": ("i", "hit")}


@dataclass(frozen=True)
class Step:
    verb: str
    keys: Any  # of the verb's class
    line: int
    title: str
    timeout: float | None
    body: tuple[Step, ...]
    source: tuple[Any, Trail] | None  # to be read again in each turn of a loop, if it has variables


class Recipe:
    def __init__(self, path: Path, settings: Mapping[str, str] = {}) -> None:
        self.path, self._document = path, Document(path)
        data, self._used = self._document.data, set[str]()
        if not isinstance(data, dict):
            raise self._document.error((), "a recipe needs `target:` and `steps:`")
        if data.get("version", "1") != "1":
            raise self._document.error(["version"], "this cudaview reads recipes of version 1. Upgrade cudaview")
        declared = data.get("vars") or {}
        if not isinstance(declared, dict) or any(isinstance(value, dict) for value in declared.values()):
            raise self._document.error(["vars"], "`vars` takes `name: value` pairs")
        self._variables: dict[str, Any] = {**declared, **settings}
        unread = ("target", "steps", "on_exception", "vars")
        top = self._keys(verbs.Top, "the recipe", data, (), self._variables, unread)
        self.name, self.timeout, self.step_timeout = top.name or path.stem, top.timeout, top.step_timeout
        self.target = self._keys(verbs.Target, "`target`", top.target, ("target",), self._variables)
        self.steps = self._steps(top.steps, ("steps",), self._variables)
        self.on_exception = self._steps(top.on_exception or [], ("on_exception",), self._variables)
        for name in settings.keys() - self._used - declared.keys():
            names = sorted({*declared, *self._used})
            raise CudaviewError(
                f"--set {name}: {path} has no such variable. {suggestion(name, names) if names else ''}"
            )

    def all_steps(self) -> Iterator[Step]:
        waiting = [*self.steps, *self.on_exception]
        for step in waiting:
            waiting += step.body
            yield step

    def in_loop(self, step: Step, counters: Mapping[str, str]) -> Step:
        return self._step(*step.source, self._variables | dict(counters)) if step.source and counters else step

    def _steps(self, raw: list[Any], trail: Trail, scope: dict[str, Any]) -> tuple[Step, ...]:
        return tuple(self._step(one, (*trail, n), scope) for n, one in enumerate(raw))

    def _step(self, raw: Any, trail: Trail, scope: dict[str, Any]) -> Step:
        written = {raw: None} if isinstance(raw, str) else raw
        if not isinstance(written, dict) or not (named := [key for key in written if key not in ("name", "timeout")]):
            raise self._document.error(trail, "a step is a verb, such as `run` or `break: file.cu:12`")
        for key in named:
            if key.replace("-", "_") not in VERBS and (key == named[0]):
                word, *rest = re.split(r"[\s:]+", key, maxsplit=1)
                advice = f"Write `{word}: {rest[0]}`." if word in VERBS and rest else suggestion(word, VERBS)
                raise self._document.error((*trail, key), f"unknown verb `{key}`. {advice}")
        key, *others = named
        verb = key.replace("-", "_")
        kind = VERBS[verb][0]
        for other in others:
            nested = other in kind.__struct_encode_fields__
            advice = f"Indent it under `{key}`." if nested else "Start each step with `- `."
            advice = advice if nested or other in VERBS else suggestion(other, ("name", "timeout"))
            raise self._document.error((*trail, other), f"`{other}` cannot stand beside `{key}`. {advice}")

        value = written[key]
        if not isinstance(value, dict) and value is not None and not kind.SHORT:
            wanted = ", ".join(kind.__struct_encode_fields__)
            raise self._document.error(trail, f"`{key}` takes {f'the keys {wanted}' if wanted else 'no value'}")
        given = value if isinstance(value, dict) else {} if value is None else {kind.SHORT: value}
        keys = self._keys(kind, f"`{key}`", given, (*trail, key), scope, ("steps",))
        rest_of_it = {name: text for name, text in written.items() if name != key}
        beside = self._keys(verbs.Beside, "a step", rest_of_it, trail, scope)
        shown = self._filled({name: text for name, text in given.items() if name != "steps"}, trail, scope)
        title = beside.name or _title(verb, shown, kind.SHORT)
        step = Step(
            verb,
            keys,
            self._document.line(trail),
            title,
            beside.timeout,
            (),
            (raw, trail) if "${" in str(raw) else None,
        )
        if not isinstance(keys, verbs.Repeat | verbs.ForEach):
            return step
        counters = dict.fromkeys(_LOOP_VARIABLES[getattr(keys, "of", "repeat")], "1")
        return replace(step, body=self._steps(keys.steps, (*trail, key, "steps"), scope | counters))

    def _keys(
        self, kind: type[K], what: str, given: dict[str, Any], trail: Trail, scope: dict[str, Any], unread: Trail = ()
    ) -> K:
        known, filled = kind.__struct_encode_fields__, {}
        for key, value in given.items():
            if (name := key.replace("-", "_")) not in known:
                advice = suggestion(name, known) if known else "It takes none."
                raise self._document.error((*trail, key), f"unknown key `{key}` in {what}. {advice}")
            if value is None and name not in ("vars", "on_exception"):
                raise self._document.error((*trail, key), f"`{key}` needs a value")
            filled[name] = value if name in unread else self._filled(value, (*trail, key), scope)
        try:
            return msgspec.convert(filled, kind, dec_hook=lambda wanted, value: wanted.of(value))
        except msgspec.ValidationError as error:
            message, _, key = str(error).partition(" - at `$.")
            key = re.split(r"\W", key)[0]
            message = re.sub(r"^Object missing required field", "needs", message)
            message = re.sub(r"^Expected `array.*", "takes a list, with each item after `- `", message)
            message = re.sub(r"^Expected `object.*", "takes `key: value` pairs", message)
            subject = "" if message.startswith("`") else f"`{key}` " if key and key != kind.SHORT else f"{what} "
            raise self._document.error((*trail, key), subject + message) from error

    def _filled(self, value: Any, trail: Trail, scope: dict[str, Any]) -> Any:
        room = LONGEST_VALUE

        def looked_up(name: str) -> Any:
            self._used.add(name)
            if name not in scope:
                advice = suggestion(name, scope) if scope else "Declare it under `vars`."
                raise self._document.error(trail, f"unknown variable `{name}`. {advice}")
            if scope[name] is None:
                raise self._document.error(trail, f"`{name}` has no value. Give it one: --set {name}=VALUE")
            return scope[name]

        def text(match: re.Match[str]) -> str:
            nonlocal room
            piece = match[0][1:] if match[1] else looked_up(match[2])
            if not isinstance(piece, str):
                raise self._document.error(trail, f"`{match[2]}` is a list, so it must be the whole value")
            if (room := room - len(piece)) < 0:
                raise self._document.error(trail, f"this grows past {LONGEST_VALUE:,} characters, which is the limit")
            return piece

        if isinstance(value, dict):
            return {key: self._filled(part, (*trail, key), scope) for key, part in value.items()}
        if isinstance(value, list):
            return [self._filled(part, (*trail, n), scope) for n, part in enumerate(value)]
        if value is None or "${" not in value:
            return value
        whole = _VARIABLE.fullmatch(value)
        return looked_up(whole[2]) if whole and not whole[1] else _VARIABLE.sub(text, value)


def _title(verb: str, keys: dict[str, Any], short: str) -> str:
    def text(value: object) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value).partition("\n")[0]

    return " ".join([verb, *(text(value) if key == short else f"{key} {text(value)}" for key, value in keys.items())])
