"""The Python interface, as docs/python.md describes it."""

import re
import struct
import subprocess
import sys

import msgspec
import numpy as np
import pytest

import cudaview
from cudaview.cli.main import main
from tests.conftest import dump, need
from tests.rig import scenarios, toolchain
from tests.rig.toolchain import DATA, ROOT

PAGE = ROOT / "docs/python.md"


def test_importing_it_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import cudaview; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["cudaview"]


def test_a_report_of_a_dump_and_a_log(capsys):
    path, truth = dump("fault")
    log = DATA / "logs/xid.log"
    report = cudaview.explain(path, log)
    first = report.findings[0]
    assert (first.id, first.line, first.lanes) == ("warp-illegal-address", 3, (truth["outlier_lane"],))
    assert (hex(first.pc), hex(first.address), first.block) == (truth["error_pc"], truth["address"], (1, 0, 0))
    assert sum(group.threads for group in report.groups) == truth["threads"]
    assert report.status == main(["explain", path, str(log)]) == 1
    assert str(report) == capsys.readouterr().out and first.id in report.to_markdown()


def test_every_key_of_the_json_is_an_attribute():
    reports = [
        cudaview.explain(path) for path in (dump("optimised")[0], dump("hang")[0], *(DATA / "logs").glob("*.log"))
    ]
    for report in reports:
        for listed in ("findings", "groups"):
            for keys, record in zip(report.to_dict()[listed], getattr(report, listed), strict=True):
                assert keys.keys() <= set(record.__struct_fields__)


def test_the_page_names_all_that_is_public():
    text = PAGE.read_text()
    members = [name for kind in (cudaview.Dump, cudaview.Report) for name in vars(kind) if not name.startswith("_")]
    assert [name for name in (*cudaview.__all__, *members) if not re.search(rf"[`.]{name}\b", text)] == []
    promised = (ROOT / "docs/compatibility.md").read_text()
    assert [field.name for field in msgspec.structs.fields(cudaview.Finding) if f"`{field.name}`" not in promised] == []


def test_the_examples_on_the_page_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "gpu.core").symlink_to(dump("fault")[0])
    monkeypatch.chdir(tmp_path)
    for example, printed in re.findall(r"(?s)```python\n(.*?)```\s+```text\n(.*?)```", PAGE.read_text()):
        exec(example, {})
        assert capsys.readouterr().out == printed


@pytest.mark.parametrize("via", ["", "env"], ids=["here", "far"])
def test_a_dump_as_arrays(via):
    path, truth = dump("ragged")
    with cudaview.open_dump(path, via=via) as opened:
        (kernel,) = opened.kernels
        assert (kernel.grid, kernel.block, kernel.arguments[3]) == ((4, 1, 1), (240, 1, 1), struct.pack("<i", 1024))
        first, second = np.flatnonzero(opened.warps["faulted"])
        assert (opened.warps[first]["sm"], opened.warps[second]["valid"]) == (truth["sm"], 0xFFFFFFF0)
        lanes = opened.lanes[opened.lanes["index"] == first]
        assert (len(opened.lanes), lanes["thread"][truth["outlier_lane"], 0]) == (956, truth["outlier_thread"])
        assert opened.lines(lanes["pc"][0] - 16)[0].line == 3

        assert opened.registers(first)[truth["outlier_lane"], 0] == truth["index"]
        assert opened.registers(second)[:, 0].mask.tolist() == [True] * 4 + [False] * 28
        assert opened.allocations[0] == range(scenarios.TABLE, scenarios.TABLE + 4096)
        table = opened.memory(scenarios.TABLE, (2, 2), "float32")
        assert opened.shared_memory(first, 8, 2, np.float32).tolist() == [2, 3]
        for beyond in (lambda: opened.memory(scenarios.TABLE + 4094, 4), lambda: opened.shared_memory(first, -4, 4)):
            with pytest.raises(cudaview.CudaviewError, match="does not hold 4 bytes"):
                beyond()
    assert table.tolist() == [[0, 0.5], [1, 1.5]]
    with pytest.raises(cudaview.CudaviewError, match="closed"):
        opened.memory(scenarios.TABLE, 1)


def test_a_dump_without_memory_says_so(tmp_path):
    need("nvcc")
    scenarios.fault(1, flags=("skip_global_memory", "skip_constbank_memory"))[0].write(tmp_path / "gpu.core")
    with cudaview.open_dump(tmp_path / "gpu.core") as opened:
        assert (opened.allocations, opened.kernels[0].arguments) == (None, None)


def test_source_that_has_moved(tmp_path):
    (tmp_path / "gather.cu").write_text("one\ntwo\nthree\n")
    (first,) = cudaview.explain(dump("fault")[0], source_map={str(toolchain.DEMOS): tmp_path}).findings
    assert first.file == str(tmp_path / "gather.cu") and "> 3  three" in first.exhibits[0].lines


def test_bad_input(tmp_path):
    (tmp_path / "cut.core").write_bytes(b"\x7fELF\2\1\1\x33")
    (tmp_path / "notes.txt").write_text("nothing of note")
    for call, message in (
        (lambda: cudaview.explain(), "name a dump"),
        (lambda: cudaview.explain(tmp_path / "absent"), "no such file"),
        (lambda: cudaview.open_dump(tmp_path / "notes.txt"), "not a GPU dump"),
        (lambda: cudaview.open_dump(tmp_path), "not a GPU dump"),
        (lambda: cudaview.open_dump(tmp_path / "cut.core"), "cut short"),
    ):
        with pytest.raises(cudaview.CudaviewError, match=message):
            call()
    assert cudaview.explain(tmp_path / "cut.core").findings[0].id == "dump-truncated"
    assert cudaview.explain(tmp_path / "notes.txt").status == 2


def test_the_registers_of_many_warps_are_those_of_each():
    with cudaview.open_dump(dump("ragged")[0]) as opened:
        state, seats = opened._state, list(opened._state.dump.seats)
        for file in ("R", "P", "UR"):
            together = opened.registers(file=file)
            for warp, seat in enumerate(seats):
                lanes = list(state.dump.lanes_of(state.dump.seats[seat]))
                rows = [files[file] for files in state.register_files([seat.lane(lane) for lane in lanes], [file])]
                assert [together[warp, lane].compressed().tolist() for lane in lanes] == rows
                assert together[warp].count() == sum(map(len, rows)) == opened.registers(warp, file).count()
        assert opened.registers([1, 0]).shape[:2] == (2, 32) and opened.registers([]).shape[0] == 0
