"""Retry loops: those that do nothing but try an mbarrier, a flag or a lock again."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.binary import sass
from cudaview.binary.sass.flow import Flow
from cudaview.model.program import SASS_BYTES
from cudaview.model.waits import WaitKind

_LONGEST_LOOP = 200 * SASS_BYTES
_LOADS = ("LD", "LDG", "LDGMC", "LDS")
_ATOMICS = ("ATOM", "ATOMG", "ATOMS")
# The first letters of the opcodes whose work other threads can see, or that leave the function.
_WITH_EFFECTS = (
    *("ST", "RED", "ATOM", "SUST", "SURED", "SUATOM", "LDGSTS", "ARRIVES", "UBLK", "UTMA", "UTC", "UCGABAR"),
    *("BAR", "CALL", "RET", "HMMA", "IMMA", "DMMA", "QMMA", "HGMMA", "IGMMA", "QGMMA"),
)
_PROBED, _CLOCK = "the probed value", "the clock"  # origins of a value, beside the registers


class RetryLoop(NamedTuple):
    kind: WaitKind
    probe: int  # the instruction that looks whether the wait is over
    body: frozenset[int]
    may_give_up: bool  # a counter or a clock can end it too
    spans_barriers: bool = False  # one thread tries a lock and tells the rest of its block, as Triton's do


def _probe_kind(text: str) -> WaitKind | None:
    _, name, modifiers, operands = sass.decoded(text)
    if name == "SYNCS" and "PHASECHK" in modifiers:
        return WaitKind.MBARRIER
    if name == "USETMAXREG" and "TRY_ALLOC" in modifiers:
        return WaitKind.REGISTERS
    if name in _ATOMICS and {"CAS", "EXCH"} & set(modifiers):
        return WaitKind.LOCK
    changes_nothing = name in _ATOMICS and {"ADD", "OR"} & set(modifiers) and operands[-1:] == ("RZ",)
    return WaitKind.POLL if name in _LOADS or changes_nothing else None


def _has_effect(text: str) -> bool:
    name = sass.decoded(text).name
    return not _probe_kind(text) and name != "REDUX" and (name == "SYNCS" or name.startswith(_WITH_EFFECTS))


def _is_ordinary_load(text: str) -> bool:
    return sass.decoded(text).name in _LOADS and "STRONG" not in text and "MMIO" not in text


class RetryLoops:
    """The retry loops of one function."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        jumps = ((target, pc) for target, sources in flow.jumps_to.items() for pc in sources)
        spans = [range(head, end + SASS_BYTES, SASS_BYTES) for head, end in jumps if 0 <= end - head < _LONGEST_LOOP]
        self._spans = sorted(spans, key=len)
        self._found: dict[range, RetryLoop | None] = {}

    def holding(self, pc: int) -> RetryLoop | None:
        for span in self._spans:
            if pc in span:
                if span not in self._found:
                    self._found[span] = self._in_span(span)
                loop = self._found[span]
                if loop and pc in loop.body:
                    return loop
        return None

    def _in_span(self, span: range) -> RetryLoop | None:
        text = self._flow.text
        probes = [pc for pc in span if _probe_kind(text.get(pc, ""))]
        quiet = frozenset(pc for pc in span if pc in text and not _has_effect(text[pc])) if probes else frozenset()
        for probe in sorted(probes, key=lambda pc: _is_ordinary_load(text[pc])):
            # A loop round another loop is not the wait: the inner one is.
            inner = (other for other in self._spans if probe in other and len(other) < len(span))
            if any(self._flow.cycle(probe, quiet.intersection(other)) for other in inner):
                continue
            body = self._flow.cycle(probe, quiet)
            loop = _retry_loop(self._flow, probe, body) if span[-1] in body else self._lock_of_block(probe, span)
            if loop:
                return loop
        return None

    def _lock_of_block(self, probe: int, span: range) -> RetryLoop | None:
        flow = self._flow
        if flow.name(probe) != "ATOMG" or "CAS" not in flow.text[probe]:
            return None
        effects = {flow.name(pc) for pc in span if _has_effect(flow.text.get(pc, ""))}
        body = flow.cycle(probe, frozenset(span))
        if effects != {"BAR", "STS"} or not body or _Iteration(flow, probe, body).probe_varies:
            return None
        return RetryLoop(WaitKind.LOCK, probe, body, may_give_up=False, spans_barriers=True)


def _retry_loop(flow: Flow, probe: int, body: frozenset[int]) -> RetryLoop | None:
    """It must probe the same thing at each iteration, and what it finds must decide whether it goes on."""
    iteration, kind = _Iteration(flow, probe, body), _probe_kind(flow.text[probe])
    if not kind or iteration.probe_varies or _PROBED not in iteration.exits_depend_on:
        return None
    may_give_up = any(map(iteration.varies, iteration.exits_depend_on))
    if may_give_up and _is_ordinary_load(flow.text[probe]):  # it only counts up to a bound that lies in memory
        return None
    return RetryLoop(kind, probe, body, may_give_up)


class _Origin(NamedTuple):
    name: str  # a register as it was at the start of the iteration, the probed value, or the clock
    computed: bool  # and not merely copied


class _Iteration:
    """What one iteration of a loop computes from what."""

    def __init__(self, flow: Flow, probe: int, body: frozenset[int]) -> None:
        self._origins: dict[str, set[_Origin]] = {}
        probed_with: set[_Origin] = set()
        exits: set[_Origin] = set()
        skipping: dict[int, set[_Origin]] = {}  # by the target of each branch within the loop: what decides it
        for pc in sorted(body):
            text = flow.text[pc]
            conditions = [origins for target, origins in skipping.items() if pc < target]
            inputs = self._inputs(text)
            if pc == probe:
                probed_with = set(inputs)
                inputs.add(_Origin(_PROBED, True))
            following = flow.after(pc) or ()
            if flow.name(pc) == "EXIT" or not body.issuperset(following):
                exits.update(inputs, *conditions)
            elif len(following) > 1:
                skipping.setdefault(following[0], set()).update(inputs)
            is_certain = not conditions and not sass.decoded(text).guard
            for result in sass.written(text):
                self._origins[result] = inputs.union(*conditions, () if is_certain else self._of(result))
        self.probe_varies = any(self.varies(origin.name) for origin in self._closure(probed_with))
        self.exits_depend_on = {origin.name for origin in self._closure(exits)}

    def varies(self, name: str) -> bool:
        """Whether each iteration computes a value from what it was before. In a long loop this is slow to find."""
        return name == _CLOCK or _Origin(name, True) in self._closure(self._of(name))

    def _of(self, register: str) -> set[_Origin]:
        return self._origins.get(register, {_Origin(register, False)})

    def _inputs(self, text: str) -> set[_Origin]:
        if "CLOCK" in text or "TIMER" in text:
            return {_Origin(_CLOCK, True)}
        _, name, modifiers, _ = sass.decoded(text)
        computes = name not in ("MOV", "UMOV") and "MOV" not in modifiers
        origins = (origin for register in sass.read(text) for origin in self._of(register))
        return {_Origin(origin.name, origin.computed or computes) for origin in origins}

    def _closure(self, origins: set[_Origin]) -> set[_Origin]:
        """With what those came from, in any earlier iteration."""
        found, waiting = set(origins), list(origins)
        while waiting:
            near = waiting.pop()
            earlier = {_Origin(far.name, far.computed or near.computed) for far in self._origins.get(near.name, ())}
            waiting += earlier - found
            found |= earlier
        return found
