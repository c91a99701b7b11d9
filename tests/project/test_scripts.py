import json
import runpy
import zipfile

import pytest

from cudaview.mock.catalogue import DEMOS
from tests.conftest import need
from tests.rig.cubin import Cubin
from tests.rig.toolchain import ROOT


@pytest.mark.parametrize("name", [name for name, demo in DEMOS.items() if not demo.is_rewind])
def test_the_demos_recordings_match_their_source(name):
    need("nvcc")
    source = DEMOS[name].source
    recorded = runpy.run_path(str(ROOT / "scripts/record-demos"))["record"](source)
    assert recorded == json.loads(source.with_suffix(".json").read_text()), "run scripts/record-demos"


def test_the_demos_binaries_match_their_source():
    need("nvcc")
    source, nan = DEMOS["illegal-address"].source, DEMOS["nan"]
    stored, built = Cubin(source.with_suffix(".cubin").read_bytes()), Cubin.compile(source)
    lines = [[(pc, at.line, at.text.split()[0]) for pc, at in each.code.items()] for each in (stored, built)]
    assert lines[0] == lines[1], "run scripts/record-demos"
    with zipfile.ZipFile(nan.rewind) as bundle:
        assert bundle.read(f"sources/0/{nan.source.name}").split() == nan.source.read_bytes().split()
