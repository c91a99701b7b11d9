"""How a wrong result is planted, followed and scored. The reference is what the kernel gives without the edit."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cudaview.analysis.values import origins
from cudaview.analysis.values.checking import against_stores
from cudaview.analysis.values.elements import widened
from cudaview.analysis.values.naming import KINDS, number_text
from cudaview.analysis.values.races import race_in
from cudaview.analysis.values.storers import Storers
from cudaview.emulator.dataflow import Held
from cudaview.model.arrays import Array, element_named
from cudaview.model.facts import values as facts
from cudaview.model.findings import Finding
from tests.rig import libraries, toolchain
from tests.rig.real.planting import edited, line_with
from tests.rig.rewinding import Launched, address_of, read

TRITON_TYPES = {"float16": "fp16", "uint16": "bf16", "float32": "fp32", "int32": "i32", "float64": "fp64"}


@dataclass(frozen=True)
class Kernel:
    source: str  # under tests/programs/live, or else in the real packages
    name: str
    grid: object
    output: str
    arguments: Callable[[np.random.Generator], dict]
    block: object = 128
    constants: dict = field(default_factory=dict)

    @property
    def is_real(self) -> bool:
        return "/" in self.source

    def launched(self, arch: str, seed: int, edit: tuple[str, str] = ("", ""), spoil=None) -> Launched:
        given = self.arguments(np.random.default_rng(seed))
        if spoil:
            spoil(given)
        path = self.path(edit)
        if path.suffix == ".cu":
            return Launched(read(libraries.nvcc_file(path, arch)), self.name, self.grid, self.block, [*given.values()])
        fixed = {name: value for name, value in given.items() if value is None or (type(value) is int and value == 1)}
        passed = {name: value for name, value in given.items() if name not in fixed}
        types = (
            f"*{TRITON_TYPES[each.dtype.name]}"
            if isinstance(each, np.ndarray)
            else "i32"
            if type(each) is int
            else "fp32"
            for each in passed.values()
        )
        odd = tuple(name for name, value in passed.items() if type(value) is int and value % 16)
        cubin = libraries.triton_file(path, self.name, " ".join(types), self.constants | fixed, arch, odd)
        shared = json.loads(cubin.with_suffix(".json").read_text())["shared"]
        launch = Launched(read(cubin), self.name, self.grid, 128, [*passed.values()], shared)
        launch.names = [*passed]
        return launch

    def path(self, edit: tuple[str, str]) -> Path:
        if self.is_real:
            libraries.need_packages()
        return edited(
            (libraries.REAL_KERNELS if self.is_real else toolchain.KERNELS / "live") / self.source, self.name, edit
        )

    def position(self, launch: Launched) -> int:
        return (launch.names or [*self.arguments(np.random.default_rng(0))]).index(self.output)


@dataclass(frozen=True)
class Planted:
    name: str
    kernel: Kernel
    arch: str
    edit: tuple[str, str]
    made: str = ""  # words of the line that makes a NaN or an Inf. There is then no reference.
    races: tuple[str, ...] = ()  # words of the line that reads, and of any that writes
    at: str = ""  # words of the planted line, if they are not those of the edit
    spoil: Callable[[dict], None] | None = None  # gives the inputs that the sound kernel copes with

    def line(self, words: str) -> int:
        return line_with(self.kernel.path(self.edit), self.kernel.name, words)

    def finding(self, seed: int = 0) -> Finding:
        sound = self.kernel.launched(self.arch, seed, spoil=self.spoil).run()
        launch = self.kernel.launched(self.arch, seed, self.edit, self.spoil)
        position, storers = self.kernel.position(launch), Storers(launch.captured())
        before, after = launch.arguments[position], launch.run().array(position)
        element = "bfloat16" if after.dtype == np.uint16 else element_named(after.dtype.name)
        array = Array(self.kernel.output, element, after.shape, "global", address_of(position))
        values, expected = (widened(each.reshape(-1), element) for each in (after, sound.array(position)))
        assert np.isfinite(expected).all(), self.name

        def checked(flow):
            return against_stores(
                flow, {at: launch.read(at, len(marks)) for at, marks in flow.recording.written.items()}
            )

        if self.races:  # which the invented GPU need not show
            return race_in(storers.flow(0), [array])
        wrong = ~np.isfinite(values) if self.made else ~np.isclose(values, expected, 2e-3, 1e-5)
        first = int((np.isnan(values) if np.isnan(values).any() else wrong).argmax())
        held = Held.in_memory(
            0, "global", origins.address_of(array, first), KINDS[element], after.reshape(-1)[first].tobytes()
        )
        assert wrong.any(), self.name
        if self.made:
            flow = storers.storing(held.offset, is_sure=True)
            return origins.bad_value(storers, flow, checked(flow), held, array.name_of(first), [array])
        elements = origins.WrongElements(storers, array, wrong, (before != after).reshape(-1))
        return elements.finding(checked, facts.Differs(number_text(held), str(expected[first]), 0))

    def score(self, found: Finding | None) -> str:
        """A NaN is traced if the planted line made it or one of the operands that the finding names."""
        if not found or not found.place.line:
            return "untraced"
        if self.races:
            race = found.what
            named = {place.line for place in (race.read, race.write) if place}
            return "traced" if named == {self.line(words) for words in self.races} else "false"
        planted = self.line(self.at or self.edit[1])
        if not self.made:
            return "traced" if found.id == "wrong-value" and found.place.line == planted else "false"
        named = {claim.fact.place.line for claim in found.claims if isinstance(claim.fact, facts.OperandFrom)}
        caller = getattr(found.fact(facts.Computes), "caller", None)
        made = {found.place.line, caller and caller.line}
        return "false" if self.line(self.made) not in made else "traced" if planted in made | named else "untraced"

    def on(self, arch: str) -> Planted:
        return replace(self, arch=arch)
