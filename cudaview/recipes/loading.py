"""Reads a recipe, and validates all of it before anything starts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from cudaview.errors import CudaviewError
from cudaview.recipes import verbs
from cudaview.recipes.variables import Variables
from cudaview.recipes.verbs import VERBS, Keys
from cudaview.yamlfile import Document, Trail, suggestion

K = TypeVar("K", bound=Keys)
_LOOP_COUNTERS = {
    "repeat": ("i",),
    "warp": ("i", "sm", "warp"),
    "lane": ("i", "lane"),
    "hit": ("i", "hit"),
    "rank": ("i", "rank"),
}
_BESIDE_A_VERB = verbs.Beside.key_names()
_FILLED_LATER = ("target", "steps", "on_exception", "vars")  # these hold keys of their own


class Template(NamedTuple):
    """A step as it was written, with its variables still in it."""

    written: Any
    trail: Trail


@dataclass(frozen=True)
class Step:
    verb: str
    keys: Any  # of the verb's class
    line: int
    title: str
    timeout: float | None
    body: tuple[Step, ...]  # of a loop
    template: Template | None  # None if it has no variables


class Recipe:
    """A recipe that is known to be valid. `settings` are the values that --set gave to its variables."""

    def __init__(self, path: Path, settings: Mapping[str, str] = {}) -> None:
        self.path = path
        self._document = Document(path)
        data = self._document.data
        if not isinstance(data, dict):
            raise self._document.error((), "a recipe needs `target:` and `steps:`")
        if data.get("version", "1") != "1":
            raise self._document.error(["version"], "this cudaview reads recipes of version 1. Upgrade cudaview")
        declared = data.get("vars") or {}
        if not isinstance(declared, dict) or any(isinstance(value, dict) for value in declared.values()):
            raise self._document.error(["vars"], "`vars` takes `name: value` pairs")
        self._variables = Variables(self._document, {**declared, **settings})

        top = self._read_keys(verbs.Top, "the recipe", data, (), self._variables)
        self.name = top.name or path.stem
        self.timeout = top.timeout
        self.step_timeout = top.step_timeout
        self.is_strict = bool(top.strict)
        self.target = self._read_keys(verbs.Target, "`target`", top.target, ("target",), self._variables)
        self.steps = self._read_steps(top.steps, ("steps",), self._variables)
        self.on_exception = self._read_steps(top.on_exception or [], ("on_exception",), self._variables)

        names = sorted({*declared, *self._variables.used})
        for name in settings:
            if name not in names:
                advice = suggestion(name, names) if names else ""
                raise CudaviewError(f"--set {name}: {path} has no such variable. {advice}")

    def all_steps(self) -> Iterator[Step]:
        """Goes through every step, with those inside loops."""
        waiting = [*self.steps, *self.on_exception]
        while waiting:
            step = waiting.pop()
            waiting += step.body
            yield step

    def in_loop(self, step: Step, counters: Mapping[str, str]) -> Step:
        """Reads a step again, with the counters of this turn of a loop filled in."""
        if not step.template or not counters:
            return step
        return self._read_step(step.template.written, step.template.trail, self._variables.in_loop(counters))

    def _read_steps(self, written: list[Any], trail: Trail, variables: Variables) -> tuple[Step, ...]:
        return tuple(self._read_step(step, (*trail, index), variables) for index, step in enumerate(written))

    def _read_step(self, written: Any, trail: Trail, variables: Variables) -> Step:
        mapping = {written: None} if isinstance(written, str) else written
        key = self._verb_key(mapping, trail)
        verb = _underscored(key)
        kind = VERBS[verb].kind
        given = self._as_keys(kind, key, mapping[key], trail)
        keys = self._read_keys(kind, f"`{key}`", given, (*trail, key), variables)
        others = {name: value for name, value in mapping.items() if name != key}
        beside = self._read_keys(verbs.Beside, "a step", others, trail, variables)
        shown = variables.fill({name: value for name, value in given.items() if name != "steps"}, trail)

        body: tuple[Step, ...] = ()
        if isinstance(keys, verbs.Repeat | verbs.ForEach):
            loop = keys.of if isinstance(keys, verbs.ForEach) else "repeat"
            first_turn = variables.in_loop(dict.fromkeys(_LOOP_COUNTERS[loop], "1"))  # any number will do to validate
            body = self._read_steps(keys.steps, (*trail, key, "steps"), first_turn)
        return Step(
            verb=verb,
            keys=keys,
            line=self._document.line(trail),
            title=beside.name or _title(verb, shown, kind.SHORT),
            timeout=beside.timeout,
            body=body,
            template=Template(written, trail) if "${" in str(written) else None,
        )

    def _verb_key(self, step: Any, trail: Trail) -> str:
        """Finds the one key of a step that is its verb, as it was spelt."""
        candidates: list[str] = [key for key in step if key not in _BESIDE_A_VERB] if isinstance(step, dict) else []
        if not candidates:
            raise self._document.error(trail, "a step is a verb, such as `run` or `break: file.cu:12`")
        key, *strays = candidates
        if _underscored(key) not in VERBS:
            word, *rest = re.split(r"[\s:]+", key, maxsplit=1)
            advice = f"Write `{word}: {rest[0]}`." if word in VERBS and rest else suggestion(word, VERBS)
            raise self._document.error((*trail, key), f"unknown verb `{key}`. {advice}")
        if not strays:
            return key
        stray = strays[0]
        if stray in VERBS[_underscored(key)].kind.key_names():
            advice = f"Indent it under `{key}`."
        elif stray in VERBS:
            advice = "Start each step with `- `."
        else:
            advice = suggestion(stray, _BESIDE_A_VERB)
        raise self._document.error((*trail, stray), f"`{stray}` cannot stand beside `{key}`. {advice}")

    def _as_keys(self, kind: type[Keys], verb: str, value: Any, trail: Trail) -> dict[str, Any]:
        """Writes out a short form: `break: a.cu:3` stands for `break: {at: a.cu:3}`."""
        if isinstance(value, dict):
            return value
        if value is None:
            return {}
        if kind.SHORT:
            return {kind.SHORT: value}
        wanted = f"the keys {', '.join(kind.key_names())}" if kind.key_names() else "no value"
        raise self._document.error(trail, f"`{verb}` takes {wanted}")

    def _read_keys(self, kind: type[K], owner: str, given: dict[str, Any], trail: Trail, variables: Variables) -> K:
        filled = {
            key: value if value is None or _underscored(key) in _FILLED_LATER else variables.fill(value, (*trail, key))
            for key, value in given.items()
        }
        return read_keys(kind, owner, filled, lambda key, message: self._document.error((*trail, key), message))


def read_keys(kind: type[K], owner: str, given: Mapping[str, Any], error: Callable[[str, str], CudaviewError]) -> K:
    """Validates a mapping of texts. `owner` is what a message calls it, and `error` gets a key with its message."""
    allowed = kind.key_names()
    for key, value in given.items():
        if (name := _underscored(key)) not in allowed:
            advice = suggestion(name, allowed) if allowed else "It takes none."
            raise error(key, f"unknown key `{key}` in {owner}. {advice}")
        if value is None and name not in ("vars", "on_exception"):
            raise error(key, f"`{key}` needs a value")
    try:
        named = {_underscored(key): value for key, value in given.items()}
        return msgspec.convert(named, kind, dec_hook=lambda wanted, value: wanted.of(value))
    except msgspec.ValidationError as refusal:
        raise error(*_reworded(refusal, kind, owner)) from refusal


def _reworded(error: msgspec.ValidationError, kind: type[Keys], owner: str) -> tuple[str, str]:
    """Gives the key that msgspec complains of, and its complaint in the terms of a YAML file."""
    message, _, path = str(error).partition(" - at `$.")
    key = re.split(r"\W", path)[0]
    message = re.sub(r"^Object missing required field", "needs", message)
    message = re.sub(r"^Expected `array.*", "takes a list, with each item after `- `", message)
    message = re.sub(r"^Expected `object.*", "takes `key: value` pairs", message)
    if not message.startswith("`"):  # then it has no subject yet
        message = f"{f'`{key}`' if key and key != kind.SHORT else owner} {message}"
    return key, message


def _underscored(key: str) -> str:
    return key.replace("-", "_")


def _title(verb: str, keys: dict[str, Any], short_key: str) -> str:
    words = [verb]
    for key, value in keys.items():
        if key != short_key:
            words.append(key)
        words.append(", ".join(map(str, value)) if isinstance(value, list) else str(value).partition("\n")[0])
    return " ".join(words)
