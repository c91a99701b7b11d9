"""scripts/check-gpu on the mock driver, which tests the script, and the replay of what it leaves."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import cudaview
from scripts.gpu_checks import CHECKS, archive
from scripts.gpu_checks.bench import Stage
from scripts.gpu_checks.judging import judged
from tests.conftest import need
from tests.rig import libraries, zoo
from tests.rig.cubin import Cubin
from tests.rig.toolchain import DATA, ROOT

SOME_BUGS = ["zoo_index_assert", "zoo_poll_timeout", "zoo_triton_bad_token"]
# Archives from real GPUs.
ARCHIVES = [*sorted(DATA.glob("gpu/*.tar")), *filter(None, [os.environ.get("CUDAVIEW_TEST_GPU_ARCHIVE")])]


def check_gpu(gdb, folder, *arguments):
    """Its exit status, and its report. The archive is unpacked into the folder."""
    need("nvcc", "g++")
    argv = [sys.executable, ROOT / "scripts/check-gpu", "--rig", "--gdb", gdb, "--out", folder, *arguments]
    status = subprocess.run(argv, env=os.environ | {"CUDAVIEW_CI_TOOLS": str(libraries.TOOLS)}).returncode
    archive.unpack(folder / "gpu-check.tar", folder)
    return status, json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("stage", [Stage.PROBES, Stage.HANGS, Stage.DEBUGGING], ids=lambda stage: stage.name)
def test_every_check_passes_on_the_mock_driver(stage, newest_gdb, tmp_path):
    names = [name for name, check in CHECKS.items() if check.stage is stage and check.on_rig]
    status, report = check_gpu(newest_gdb, tmp_path, *names)
    assert {name: outcome["result"] for name, outcome in report["checks"].items()} == dict.fromkeys(names, "passed")
    assert (status, report["gpu"], report["left_out"]) == (0, "none: the mock driver", [])
    if stage is Stage.PROBES:
        assert report["checks"]["reserved_shared_memory"]["detail"]["where the array starts"] == 1024
        assert cudaview.explain(tmp_path / "lanes_after_a_trap.core").to_dict()["findings"][0]["id"] == "warp-trap"
    if stage is Stage.DEBUGGING:
        assert 'signal-name="CUDA_EXCEPTION_14"' in (tmp_path / "exception.mi").read_text()


@pytest.mark.parametrize("path", [None, *ARCHIVES], ids=lambda path: Path(path).name if path else "mock")
def test_nothing_false_is_said_of_an_archives_dumps(path, request, tmp_path):
    if path:
        archive.unpack(Path(path), tmp_path)
    else:
        assert check_gpu(request.getfixturevalue("newest_gdb"), tmp_path, *SOME_BUGS)[0] == 0
    dumps = sorted(tmp_path.glob("*.core"))
    assert len(dumps) >= len(SOME_BUGS)
    for dump in dumps:
        findings = cudaview.explain(dump).to_dict()["findings"]
        assert not [finding["id"] for finding in findings if finding["id"].startswith("dump-")], dump.name
        if dump.with_suffix(".planted").exists():
            assert not judged(findings, json.loads(dump.with_suffix(".planted").read_text())).false, dump.name


def test_a_check_that_hangs_is_ended_and_the_next_still_runs(tmp_path):
    gdb = tmp_path / "cuda-gdb"
    gdb.write_text('#!/bin/sh\n[ "$1" = --version ] && exit\nexec sleep 1000\n')
    gdb.chmod(0o755)
    status, report = check_gpu(gdb, tmp_path, "--minutes", "1", "warning_of_a_failed_call", "zoo_poll_timeout")
    hung, later = report["checks"].values()
    assert (status, hung["detail"], later["result"]) == (1, "It ran out of time.", "passed")


def test_an_archive_leaves_out_its_largest_files_to_stay_small(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name, size in {"small.core.xz": 1 << 20, "large.core.xz": 15 << 20, "other.core.xz": 6 << 20}.items():
        (folder / name).write_bytes(random.Random(0).randbytes(size))
    assert archive.pack(folder, {}, tmp_path / "out.tar") == ["large.core.xz"]
    assert (tmp_path / "out.tar").stat().st_size < archive.LIMIT


def test_a_kept_dump_loses_only_what_no_diagnosis_reads(tmp_path):
    dump = zoo.crash(zoo.BUGS["index_assert"], zoo.Variation()).dump
    noise = random.Random(0).randbytes(5 << 20)
    dump.idle_modules, dump.flags = [Cubin(dump.cubin.plain + noise, 0x7E00_0000_0000)], ()
    dump.memory[0x7000_0000_0000] = noise
    (folder := tmp_path / "work").mkdir()
    dump.write(tmp_path / "gpu.core")
    before = cudaview.explain(tmp_path / "gpu.core").to_dict()["findings"]
    archive.keep_dump(tmp_path / "gpu.core", folder)
    archive.pack(folder, {}, tmp_path / "out.tar")
    archive.unpack(tmp_path / "out.tar", tmp_path)
    assert (tmp_path / "out.tar").stat().st_size < 1 << 18
    assert cudaview.explain(tmp_path / "gpu.core").to_dict()["findings"] == before


def test_the_judge_tells_false_from_missing():
    finding = {"severity": "error", "id": "a", "line": 90, "inlined_at": [{"line": 7}], "access": {"argument": 1}}
    truth = {"id": ["a"], "line": [7], "access.argument": [0], "cause": ["misaligned"]}
    assert judged([finding], truth) == (["access.argument is 1, not 0"], ["cause"])
    assert judged([], truth).false
