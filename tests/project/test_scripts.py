import json
import runpy
import subprocess
import sys

import pytest

from cudaview.mock.catalogue import DEMOS
from tests.conftest import need
from tests.rig.toolchain import ROOT


def test_check_gpu_passes_on_the_mock_driver(newest_gdb, tmp_path):
    need("nvcc", "g++")
    subprocess.run(
        [sys.executable, ROOT / "scripts/check-gpu", "--rig", "--gdb", newest_gdb, "--out", tmp_path], check=True
    )
    assert json.loads((tmp_path / "report.json").read_text())["gpu"] == "none: the mock driver"
    assert 'signal-name="CUDA_EXCEPTION_14"' in (tmp_path / "exception.mi").read_text()


@pytest.mark.parametrize("name", DEMOS)
def test_the_demos_recordings_match_their_source(name):
    need("nvcc")
    source = DEMOS[name].source
    recorded = runpy.run_path(str(ROOT / "scripts/record-demos"))["record"](source)
    assert recorded == json.loads(source.with_suffix(".json").read_text()), "run scripts/record-demos"
