import json
import runpy
import zipfile

import pytest

from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin as StoredCubin
from cudaview.binary.source import InMemory
from cudaview.mock.catalogue import DEMOS
from tests.conftest import code_of, need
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
    stored, built = Code([[StoredCubin(InMemory(source.with_suffix(".cubin").read_bytes()))]]), Cubin.compile(source)
    ours, pcs = code_of(built), list(built.code)
    found = [[(code.chain(pc)[0].line, code.listings([pc])[pc].texts) for pc in pcs] for code in (stored, ours)]
    assert found[0] == found[1], "run scripts/record-demos"
    with zipfile.ZipFile(nan.rewind) as bundle:
        assert bundle.read(f"sources/0/{nan.source.name}").split() == nan.source.read_bytes().split()
