import json
import runpy

import pytest

from cudaview.mock.catalogue import DEMOS
from tests.conftest import need
from tests.rig.toolchain import ROOT


@pytest.mark.parametrize("name", DEMOS)
def test_the_demos_recordings_match_their_source(name):
    need("nvcc")
    source = DEMOS[name].source
    recorded = runpy.run_path(str(ROOT / "scripts/record-demos"))["record"](source)
    assert recorded == json.loads(source.with_suffix(".json").read_text()), "run scripts/record-demos"
