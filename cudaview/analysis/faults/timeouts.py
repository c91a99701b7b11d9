"""Tells whether a trap is how a polling loop gives up."""

from __future__ import annotations

from typing import NamedTuple

from cudaview.analysis.hangs.loops import Dependences, RetryLoops, is_clock, is_ordinary_load, probe_kind
from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.ssa import Routines
from cudaview.model.waits import WaitKind

_LONGEST_LOOP, _LONGEST_WAY = 400, 400  # instructions: round the loop, and from its test to the trap


class TimeOut(NamedTuple):
    poll: int  # the PC of the instruction that looks
    by_clock: bool  # or else by a count of tries
    on_mbarrier: bool


def time_out(code: Routines, trap: int) -> TimeOut | None:
    """Finds the time-out that ends in the trap at a PC. Every path to the trap must be one."""
    found = [_time_out_at(code, test) for test in _tests_before(code.cfg, trap)]
    return found[0] if found and all(found) else None


def _tests_before(cfg: Cfg, trap: int) -> list[int]:
    """Gives the last conditional branch on each path to the trap. There are none if some path has none."""
    tests = {pc for pc, control in cfg.control.items() if control.conditions and pc not in cfg.callees}
    passed = postorder([trap], lambda pc: () if pc in tests else cfg.before(pc))
    return [] if cfg.entry in set(passed) - tests or len(passed) > _LONGEST_WAY else sorted(tests.intersection(passed))


def _loop_around(code: Routines, test: int) -> frozenset[int]:
    """Gives a retry loop if it can, since that may share its header with the loop round it."""
    if retry := RetryLoops(code.cfg).holding(test):
        return retry.body
    blocks = code.at(test).blocks
    return frozenset(pc for head in blocks.loops_around(test)[:1] for at in blocks.loop(head) for pc in blocks.pcs(at))


def _time_out_at(code: Routines, test: int) -> TimeOut | None:
    cfg, body = code.cfg, _loop_around(code, test)
    if not 0 < len(body) <= _LONGEST_LOOP:
        return None
    loop = Dependences(cfg, body, through_branches=False)
    limit = [cfg[pc] for pc in loop.sources([test])]
    by_clock = any(map(is_clock, limit))
    if not by_clock and (any(map(probe_kind, limit)) or not loop.varies([test])):
        return None
    for pc in sorted(loop.sources(body & cfg.control.keys())):
        sees_others = cfg[pc].opcode == "LDS" or not is_ordinary_load(cfg[pc])
        if (kind := probe_kind(cfg[pc])) and sees_others and not loop.varies([pc]):
            return TimeOut(pc, by_clock, kind is WaitKind.MBARRIER)
    return None
