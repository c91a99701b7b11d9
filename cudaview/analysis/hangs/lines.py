"""The line to name for a wait or a signal: that of the code which asks for it, and not that of a helper."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from cudaview.analysis.hangs.block import BlockCohort
from cudaview.analysis.hangs.code import Reachability
from cudaview.model.census import Census, Cohort
from cudaview.model.frames import is_library, own_frame
from cudaview.model.program import SASS_BYTES, Chain, Place
from cudaview.model.state import GpuState
from cudaview.model.waits import Wait, WaitKind

_HELPER = re.compile(r"(?i)wait|barrier|mbar|sync|arrive|acquire|release|commit|expect|signal|poll|spin|(?<!b)lock")
_COMPILERS_OWN = re.compile(r"__cuda_sm\d")
_PLAIN = (WaitKind.BARRIER, WaitKind.WARP_COLLECTIVE, WaitKind.RECONVERGENCE)


class WaitLines:
    def __init__(self, state: GpuState, census: Census, code: Reachability) -> None:
        self._state, self._code, self._chains = state, code, dict(census.chains)

    def _chain(self, pc: int) -> Chain:
        if pc not in self._chains:
            self._chains |= self._state.chains([pc])
        return self._chains[pc]

    def at(self, pc: int) -> tuple[Place, ...]:
        """The frames of an instruction that signals, from the one to name outwards."""
        return _without_helpers(self._chain(pc))

    def of(self, member: BlockCohort) -> tuple[Place, ...]:
        """The frames of a cohort, from the one to name outwards."""
        callers = [frame for pc in member.cohort.returns or () for frame in self._chain(pc)]
        if member.wait:
            frames = [*self._of_wait(member.cohort, member.wait), *callers]
            if callers and _COMPILERS_OWN.search(frames[0].function):  # it has no lines, and keeps its neighbour's
                frames = callers
            return _from_own_frame(frames) if member.kind in _PLAIN else _without_helpers(frames)
        # The outer frames tell a producer from a consumer, even where all of them are a library's.
        frames = [*self._chain(member.cohort.pc), *callers]
        return _from_own_frame(frames[-2:] if all(is_library(frame.file) for frame in frames) else frames)

    def innermost(self, cohort: Cohort, wait: Wait) -> Place:
        """The line to name for a wait, within its own function."""
        chain = self._of_wait(cohort, wait)
        frames = _from_own_frame(chain) if wait.kind in _PLAIN else _without_helpers(chain)
        return replace(frames[0], pc=wait.pc)

    def _of_wait(self, cohort: Cohort, wait: Wait) -> Chain:
        # A retry loop's chain is stale, so that of the first try is taken, unless the line table skips that.
        site, chain = self._code.candidates(cohort.pc).here, self._chain(wait.pc)
        if not site or not site.loop or site.pc != wait.pc or site.pc == site.loop.probe:
            return chain
        of_loop = self._chain(site.loop.probe)
        for level, frame in enumerate(chain):
            if frame.file_line == of_loop[0].file_line:  # only the outer frames of the loop are stale
                return chain[level:]
        is_skipped = _bare(self._chain(wait.pc - SASS_BYTES)) == _bare(chain)
        return of_loop if is_skipped else chain


def _bare(frames: Sequence[Place]) -> tuple[Place, ...]:
    # Without their PCs, so that those of one line are equal.
    return tuple(replace(frame, pc=None) if frame.line else frame for frame in frames)


def _from_own_frame(frames: Sequence[Place]) -> tuple[Place, ...]:
    return _bare(frames[own_frame(frames) :])


def _without_helpers(frames: Sequence[Place]) -> tuple[Place, ...]:
    outer = list(_from_own_frame(frames))
    while len(outer) > 1 and outer[1].line and _HELPER.search(_base_name(outer[0].function)):
        outer.pop(0)
    return tuple(outer)


def _base_name(function: str) -> str:
    """Strips a function's name: `wait`, for `void cutlass::Pipeline<4>::wait(int)`."""
    bare, count = function, 1
    while count:
        bare, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", bare)
    return bare.rpartition("::")[2]
