"""Dumps and logs that stay on another machine: what is fetched, and what is said when that fails."""

import gzip
import os
import random
import shutil
from pathlib import Path

import pytest

import cudaview
from cudaview.api.explaining import explain_paths
from cudaview.api.options import Options
from cudaview.binary.elf import Elf
from cudaview.binary.source import Mapped, Span
from cudaview.dump.layout import Kind
from cudaview.machine.link import Link
from cudaview.machine.remote import RemoteMachine
from cudaview.machine.remote_file import RemoteFile
from tests.conftest import dump, need
from tests.rig import scenarios
from tests.rig.cubin import Cubin
from tests.rig.toolchain import DATA
from tests.terminal import Terminal


class Watched(RemoteMachine):
    """Keeps the ranges that were fetched, and can do something before a fetch."""

    def __init__(self, before_fetch=lambda machine: None):
        self.fetches, self._before_fetch = [], before_fetch
        super().__init__(Link(via="env"))

    def _fetch(self, path, spans):
        self._before_fetch(self)
        self.fetches.append(spans)
        return super()._fetch(path, spans)

    def explain(self, path):
        try:
            return explain_paths(self, [str(path)], Options()).findings
        finally:
            self.close()


def test_any_reads_of_a_far_file_give_its_bytes_and_none_is_fetched_twice():
    rng, fetched = random.Random(1), []
    data = rng.randbytes(3000)

    def fetch(path, spans):
        fetched.append(spans)
        return b"".join(data[offset : offset + size] for offset, size in spans)

    for _ in range(30):
        file = RemoteFile("far", len(data), data[:64], fetch)
        for _ in range(30):
            spans = [Span(rng.randrange(3100), rng.randrange(300)) for _ in range(rng.randrange(1, 5))]
            file.prefetch(spans)
            fetched.clear()
            assert [bytes(file.read(*span)) for span in spans] == [data[at : at + size] for at, size in spans]
            assert not fetched


@pytest.mark.parametrize("lost_grid", [False, True], ids=["running module", "module that must be searched for"])
@pytest.mark.parametrize("shuffled", [False, True], ids=["in order", "shuffled"])
def test_neither_global_memory_nor_an_idle_module_is_fetched(tmp_path, shuffled, lost_grid):
    need("nvcc")
    state, truth = scenarios.fault(1, shuffle=random.Random(1) if shuffled else None)
    state.idle_modules = [Cubin(state.cubin.plain, 0x7E00_0000_0000 + (n << 20)) for n in range(20)]
    state.memory[0x7000_0000_0000] = 1 << 30
    if lost_grid:  # a thread stands in a function of some other module
        next(iter(state.blocks[0].warps[0].lanes.values())).pc = state.idle_modules[-1].entry("fetch")
    state.write(path := tmp_path / "gpu.core")

    machine = Watched()
    assert machine.explain(path)[0].lanes == (truth["outlier_lane"],)
    elf, spans = Elf(Mapped(path)), [span for fetch in machine.fetches for span in fetch]

    def share_fetched(index):
        start, size = elf.span(index)
        return sum(max(0, min(start + size, at + length) - max(start, at)) for at, length in spans) / size

    assert max(map(share_fetched, (*elf.of_kind(Kind.GLOBAL), *elf.of_kind(Kind.CUBIN)))) < 0.05
    assert sum(share_fetched(index) > 0.9 for index in elf.of_kind(Kind.RELOCATED_CUBIN)) == 1
    assert len(machine.fetches) <= (12 if lost_grid else 7)


def each_moment(path, mishap):
    """The findings when something goes wrong before the first fetch, the second, and so on."""
    whole, data = Watched(), path.read_bytes()
    whole.explain(path)
    for moment in range(len(whole.fetches)):
        path.write_bytes(data)
        machine = Watched(lambda machine, moment=moment: len(machine.fetches) == moment and mishap(machine))
        yield {finding.id: finding for finding in machine.explain(path)}


@pytest.mark.parametrize("mishap", ["link-lost", "dump-truncated"])
def test_a_read_that_fails_on_the_way_gives_what_was_known(tmp_path, mishap):
    def happen(machine):
        if mishap == "link-lost":
            machine._shell._process.kill()
        else:
            os.truncate(path, 5000)

    need("nvcc")
    scenarios.optimised(1, registers=255)[0].write(path := tmp_path / "gpu.core")  # too many to come with the tables
    reports = list(each_moment(path, happen))
    assert all(mishap in report for report in reports)
    faults = [report.get("warp-illegal-address") for report in reports]
    known = [fault and (fault.sm, fault.place.line, fault.lanes) for fault in faults]
    assert list(dict.fromkeys(known)) == [None, (0, None, ()), (0, 3, ())]
    assert list(reports[-1])[:2] == ["warp-illegal-address", mishap]


def test_a_far_dump_that_is_cut_or_still_growing(tmp_path):
    (path := tmp_path / "gpu.core").write_bytes(Path(dump("fault")[0]).read_bytes()[:-2000])
    assert [finding.id for finding in Watched().explain(path)][:2] == ["dump-truncated", "warp-illegal-address"]

    def grow(machine):  # as a writer on another node would, which /proc does not show
        with path.open("ab") as file:
            file.write(b"\0")

    assert Watched(grow).explain(path)[0].id == "dump-being-written"


def test_a_far_folder_of_dumps_logs_and_traces(server, tmp_path):
    folder = server().home / "my job's *"
    (folder / "ranks").mkdir(parents=True)
    shutil.copy(dump("fault")[0], folder / "ranks/core.rank2")
    (folder / "ranks/core.rank3").write_bytes(gzip.compress(Path(dump("hang")[0]).read_bytes()))
    (folder / "job.log.gz").write_bytes(gzip.compress((DATA / "logs/xid.log").read_bytes()))
    shutil.copy(DATA / "version-1/session.trace", folder)

    def outline(report):
        return [(found.key, found.ranks, [*map(os.path.basename, found.inputs)]) for found in report.findings]

    far = cudaview.explain(f"~/{folder.name}", ssh="far")
    assert outline(far) == outline(cudaview.explain(folder))
    assert {"warp-illegal-address", "divergent-barrier", "mask-mismatch"} < {found.id for found in far.findings}
    with pytest.raises(cudaview.CudaviewError, match="absent: no such file on far"):
        cudaview.explain("absent", ssh="far")


def test_the_far_side_needs_only_a_shell_and_its_usual_tools(tmp_path):
    for tool in ("sh", "cat", "head", "tail", "stat", "mktemp", "rm", "sleep"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    path = dump("fault")[0]
    assert cudaview.explain(path, via=f"env PATH={tmp_path}").to_dict() == cudaview.explain(path).to_dict()


def test_the_screen_on_a_far_dump_needs_no_cuda_gdb_there(tmp_path):
    with Terminal("--via", "env", "--gdb", "/bin/false", dump("optimised")[0]) as terminal:
        terminal.see("Warp Illegal Address at inlined.cu:3", r"return table\[index\]")
        terminal.see("indices +0x7f3901000000", "Locals need cuda-gdb")
