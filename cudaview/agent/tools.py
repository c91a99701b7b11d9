"""The tools of an agent, and their answers as text. Those of a session are made from the table of verbs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cudaview.api
from cudaview.api.opening import SessionOptions
from cudaview.api.results import Report
from cudaview.errors import CommandError
from cudaview.model.secrets import masked
from cudaview.recipes import verbs
from cudaview.recipes.conversation import STEPS, Conversation, Opening, keys_of
from cudaview.recipes.schema import of_keys
from cudaview.recipes.values import Flag, Seconds, Table, Text, Texts, Whole
from cudaview.recipes.verbs import Effect, Keys
from cudaview.report.words import worded
from cudaview.session.job.losses import Loss
from cudaview.text import counted, printable
from cudaview.yamlfile import suggestion

PATIENCE = 60  # seconds for which a program may run
_LINES, _WIDTH, _FINDINGS, _SENTENCES, _OUTPUT = 30, 240, 3, 4, 8  # of a short answer
_MORE = "Pass `full: true` for all."


class Explain(Keys):
    paths: Texts
    ssh: Text | None = None
    via: Text | None = None
    source_map: Table | None = None


class Snap(Keys):
    pids: Texts | None = None
    seconds: Seconds | None = None
    ssh: Text | None = None
    via: Text | None = None


class Beside(Keys):
    """The keys that a tool may have beside its own."""

    full: Flag | None = None
    timeout: Seconds | None = None
    confirm: Flag | None = None


class Tool(NamedTuple):
    kind: type[Keys]
    description: str
    effect: Effect


TOOLS = {
    "explain": Tool(Explain, "Name the cause of a crash or a hang, from logs, GPU dumps or folders.", Effect.READS),
    "snap": Tool(Snap, "Say what holds up a running job, which goes on. Give the PID of its launcher.", Effect.READS),
    "open": Tool(Opening, "Open a program, a dump or a process, for the other tools. It ends the last.", Effect.RUNS),
    "close": Tool(verbs.Bare, "End a program that was launched, or let go of one that was attached to.", Effect.RUNS),
    "findings": Tool(verbs.Bare, "Give what is found at this stop, and the program's last output.", Effect.READS),
    **{name: Tool(*verb) for name, verb in STEPS.items() if name != "echo"},
}
_BESIDE = {
    "full": {"type": "boolean", "description": "Give the whole answer"},
    "timeout": {"type": "number", "description": f"Seconds until the program is interrupted: {PATIENCE} by default"},
    "confirm": {"type": "boolean", "description": "Go on, though it kills the program or loses its state"},
}


def schema_of(name: str) -> dict[str, Any]:
    schema, may_run = of_keys(TOOLS[name].kind), name in STEPS and TOOLS[name].effect is Effect.RUNS
    schema["properties"] |= _BESIDE if may_run else {"full": _BESIDE["full"]}
    if name == "origin":
        schema["properties"]["target"] = of_keys(Opening) | {"description": "What to open first, as for `open`"}
    return schema


class Tools:
    """One session at a time, which stays alive between calls."""

    def __init__(self, options_for: Callable[[Opening], SessionOptions]) -> None:
        self._options_for, self._lock = options_for, asyncio.Lock()
        self._talk: Conversation | None = None
        self._told: set[object] = set()  # findings
        self._printed = 0  # lines of the program's

    async def call(self, name: str, given: dict[str, Any]) -> str:
        """Raises CudaviewError."""
        if name not in TOOLS:
            raise CommandError(f"There is no tool `{name}`. {suggestion(name, TOOLS)}")
        beside = keys_of(Beside, f"`{name}`", {key: value for key, value in given.items() if key in _BESIDE})
        given, is_full = {key: value for key, value in given.items() if key not in _BESIDE}, bool(beside.full)
        if name in ("explain", "snap"):
            lines = _of_report(await asyncio.to_thread(_look, keys_of(TOOLS[name].kind, f"`{name}`", given)), is_full)
        else:
            async with self._lock:
                lines = await self._in_session(name, given, beside)
        return "\n".join(printable(masked(line)) for line in lines) or "Done."

    async def close(self) -> list[str]:
        talk, self._talk = self._talk, None
        if not talk:
            return []
        await asyncio.shield(talk.close())
        return _of_report(Report(replace(talk.report, findings=talk.job.harm)), False) if talk.job.harm else []

    async def _open(self, given: Any) -> list[str]:
        if not isinstance(given, dict):
            raise CommandError("`target` takes the keys of `open`.")
        opening, lines = keys_of(Opening, "`open`", given), await self.close()
        self._talk, self._told, self._printed = await Conversation.open(opening, self._options_for(opening)), set(), 0
        latest = self._talk.job.session.latest
        return [*lines, f"Opened {latest.target}. {f'{latest.stop}.' if latest.stop else 'It has not started.'}"]

    async def _in_session(self, name: str, given: dict[str, Any], beside: Beside) -> list[str]:
        async def accepts(loss: Loss) -> bool:
            if not beside.confirm:
                raise CommandError(f"{loss.text} Pass `confirm: true` to {loss.answer}.")
            return True

        if name == "close":
            return await self.close()
        is_opened = name == "open" or (name == "origin" and "target" in given)
        lines = await self._open(given if name == "open" else given.pop("target")) if is_opened else []
        if not (talk := self._talk):
            raise CommandError("Nothing is open. Call `open` first.")
        talk.job.accepts, is_full = accepts, bool(beside.full)
        if name == "findings":
            self._told, self._printed = set(), 0
        elif name != "open":
            try:
                result = await talk.do(name, given, beside.timeout or PATIENCE)
            except asyncio.CancelledError:  # the client has given up, and will want a program that it can look at
                await asyncio.shield(talk.stop())
                raise
            verdict = (result.failures or ["It holds."]) if result.checks else []
            number = [f"It has the number {result.value}."] * isinstance(result.value, int)
            lines += _shortened([*result.log, *verdict] or number, is_full)
        return lines + await self._news(talk, is_full)

    async def _news(self, talk: Conversation, is_full: bool) -> list[str]:
        """Gives the findings and the output that have not been told."""
        await talk.job.session.catch_up_output()
        output, report = talk.job.session.output, talk.report
        printed, self._printed = output.finished_since(self._printed), output.finished_lines
        cut = [f"… {counted(len(printed) - _OUTPUT, 'line')}. `findings` with `full: true` has them."]
        printed = printed if is_full or len(printed) <= _OUTPUT else cut + printed[-_OUTPUT:]
        lines = [f"output: {line if is_full else line[:_WIDTH]}" for line in printed]
        said = {(words.summary, words.claims): each for each in report.findings for words in [worded(each)]}
        new, self._told = [each for key, each in said.items() if key not in self._told], self._told | said.keys()
        return lines + (
            _of_report(Report(replace(report, findings=new)), is_full, "`findings` with `full: true` has all.")
            if new
            else []
        )


def _look(keys: Keys) -> Report:
    assert isinstance(keys, Explain | Snap)
    ssh, via = str(keys.ssh or ""), str(keys.via or "")
    if isinstance(keys, Explain):
        moved = {old: str(new) for old, new in (keys.source_map or {}).items()}
        return cudaview.api.explain(*map(str, keys.paths), ssh=ssh, via=via, source_map=moved)
    try:
        pids = [int(Whole.of(each)) for each in keys.pids or ()]
    except ValueError as error:
        raise CommandError(f"`pids` {error}.") from None
    return cudaview.api.snap(*pids, seconds=float(keys.seconds or 10), ssh=ssh, via=via)


def _shortened(lines: Sequence[str], is_full: bool) -> list[str]:
    short = [line if len(line) <= _WIDTH else f"{line[:_WIDTH]}…" for line in lines[:_LINES]]
    return list(lines) if is_full or short == list(lines) else [*short, f"… of {counted(len(lines), 'line')}. {_MORE}"]


def _of_report(report: Report, is_full: bool, more: str = _MORE) -> list[str]:
    whole, lines = str(report).splitlines(), []
    if is_full or not report.findings:
        return whole
    for each in report.findings[:_FINDINGS]:
        said = [f"Inferred: {claim.text}" if claim.sure == "likely" else claim.text for claim in each.claims]
        where = [f"{each.file}:{each.line}"] * bool(each.line)
        lines.append(f"{each.severity}: {each.summary} [{each.id}]")
        lines += [f"  {line}" for line in (*where, *said[:_SENTENCES], *[f"Fix: {each.fix}"] * bool(each.fix))]
    lines += [f"Not read: {each}" for each in report.unread[:_FINDINGS]]
    rest = len(report.findings) - _FINDINGS
    return lines + [f"{counted(rest, 'more finding')}. " * (rest > 0) + more] * (len(whole) > len(lines))
