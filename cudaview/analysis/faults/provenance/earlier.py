"""Works an access back over the iterations of its innermost loop."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cudaview.analysis.faults.provenance.bits import ALL, ZERO, masked, nothing
from cudaview.analysis.faults.provenance.induction import joined
from cudaview.analysis.faults.provenance.paths import LONGEST_RUN_ON
from cudaview.analysis.faults.provenance.recovery import Execution, Recovery, Trust
from cudaview.analysis.faults.provenance.solver import Solver
from cudaview.binary.sass.semantics.evaluation import Lanes, in_every_lane
from cudaview.binary.sass.semantics.expressions import ConstantLoad, Variable


class EarlierIterations:
    def __init__(self, recovery: Recovery) -> None:
        self._recovery, self._site, self._last = recovery, recovery.site, recovery.latest.solver
        self._header = next(iter(self._site.headers), None)
        self._counter = self._site.loops.iterations.get(self._header) if self._header else None
        self._iterations = self._last[self._counter] if self._counter else nothing(32)
        reached, there = self._last[self._site.reached], recovery.live.surely_there()
        # A lane may have been masked the last time, or have skipped the access, and not the time before.
        self._lanes = [
            lane
            for lane in recovery.candidates
            if lane in recovery.latest.addresses
            or (not self._last.contradicted[lane] and (lane in there or reached.of_lane(lane) != 0))
        ]
        self._counts = {lane: count for lane in self._lanes if (count := self._iterations.of_lane(lane)) is not None}

    @property
    def made(self) -> int | None:
        """How many whole iterations the warp had made before the last. None if that is not known of every lane."""
        is_known = self._counts and self._counts.keys() >= set(self._lanes) & set(self._recovery.live.lanes)
        return max(self._counts.values()) if is_known else None

    @property
    def are_counted(self) -> bool:
        """Whether the iterations are known. If not, the loop may have begun later than is supposed."""
        return bool(self._counts)

    @property
    def in_doubt(self) -> int:
        """How many more times the warp can have run the instruction since the fault."""
        shortest = self._site.paths.shortest_iteration
        if not shortest or (self.made == 0 and len(self._site.headers) == 1):
            return 0
        return LONGEST_RUN_ON // shortest

    def execution(self, back: int) -> Execution | None:
        """The access some iterations before the last. None if the loop steps nothing evenly, or had not yet begun."""
        if not self._counter or self._recovery.trust is not Trust.EVERYTHING:
            return None
        lanes, steps_back = self._lanes, in_every_lane(back)
        if self._counts:
            iteration = max(self._counts.values()) - back
            if iteration < 0:
                return None
            # Lanes that left the loop sooner have less far to go back.
            lanes = [lane for lane in lanes if iteration <= self._counts.get(lane, iteration)]
            steps_back = np.where(
                self._iterations.unknown, steps_back, self._iterations.value - in_every_lane(iteration)
            )
        solver = self._solved(self._counter, steps_back)
        used_memory = self._recovery.load_again(solver)
        execution = self._recovery.execution(solver, lanes, solver[self._site.reached])
        return replace(execution, iterations_back=back, used_memory=used_memory)

    def _solved(self, counter: Variable, steps_back: Lanes) -> Solver:
        site, last = self._site, self._last
        solver = Solver(site.roots, site.ssa.inputs, self._recovery.ids)
        for part in solver.order:
            if isinstance(part, Variable | ConstantLoad) and not self._varies(part):
                solver.learn(part, last[part])
        solver.learn(
            counter, masked(self._iterations.value - steps_back, np.where(self._iterations.unknown, ALL, ZERO), 32)
        )
        for words, step in site.loops.steps.items():
            if site.ssa.phis[words[0]].block == self._header:
                now, stride = last.evaluate(joined(words)), last.evaluate(step)
                then, lost = now.value - steps_back * stride.value, np.where(now.unknown | stride.unknown, ALL, ZERO)
                for position, word in enumerate(words):
                    solver.learn(word, masked(then >> in_every_lane(32 * position), lost, 32))
        solver.solve()
        return solver

    def _varies(self, part: Variable | ConstantLoad) -> bool:
        if isinstance(part, ConstantLoad):
            return part.index is not None
        return self._header is not None and self._site.loops.changes_in(self._header, part)
