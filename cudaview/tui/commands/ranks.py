"""Chooses among the ranks of a job."""

from __future__ import annotations

from cudaview.errors import CommandError
from cudaview.session.job.job import Job
from cudaview.tui.commands.group import CommandGroup
from cudaview.tui.prompt import Question


class ChoosingRanks(CommandGroup):
    @property
    def _ranks(self) -> Job:
        self._screen.job.require_ranks()
        return self._screen.job

    async def go_to(self, rank: int) -> None:
        self._ranks.choose(rank)

    async def to_neighbour(self, by: int) -> None:
        numbers = list(self._ranks.sessions)
        await self.go_to(numbers[(numbers.index(self._ranks.focus) + by) % len(numbers)])

    def ask(self) -> None:
        example = f"a number, such as {max(self._ranks.sessions)}"
        self._screen.ask(Question("rank> ", self._screen.queue.answering(self._go_to_typed), example))

    async def _go_to_typed(self, text: str) -> None:
        if not text.strip().isdecimal():
            raise CommandError("Type the number of a rank.")
        await self.go_to(int(text))

    async def toggle_scope(self) -> None:
        ranks = self._ranks
        ranks.set_scope(not ranks.moves_all)
        self._screen.tell(f"Runs, steps and breakpoints are for {'all ranks' if ranks.moves_all else 'one rank'}.")
