"""Recording a trace, and reading one back."""

import pytest

from cudaview.cli.main import main
from cudaview.errors import CudaviewError
from cudaview.trace import follow
from cudaview.trace.recorder import Recorder
from cudaview.trace.timeline import Timeline
from tests.session.test_contract import stopped_at


@pytest.mark.parametrize(("kernel", "line", "id"), [("reduce", 4, "divergent-barrier"), ("ballot", 3, "mask-mismatch")])
async def test_tracing_a_warp_into_a_hang(demo, tmp_path, kernel, line, id):
    session = await stopped_at(demo, f"{kernel}.cu:{line}", kernel, blocks=1)
    recorder = Recorder(session, str(tmp_path / "t"))
    await session.watch("threadIdx.x")
    assert "did not finish" in await follow.trace_warp(session, 50)
    timeline = Timeline.load(tmp_path / "t")  # while it is still open, as after a kill
    recorder.close()
    last = timeline.steps[-1]
    assert (last.here.line, last.mask, timeline.findings[len(timeline.steps) - 1][0].id) == (7, 0xFFFFFFFF, id)
    assert timeline.steps[0].watches["threadIdx.x"][9] == "9" and "sync" in timeline.sources[last.here.file][7]


@pytest.mark.parametrize(
    ("text", "message"), [("", "not a trace"), ('{"format":"cudaview-trace","version":2}', "Upgrade")]
)
def test_what_is_no_trace(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(CudaviewError, match=message):
        Timeline.load(tmp_path / "t")


def test_recording_never_replaces_another_file(tmp_path, capsys):
    (tmp_path / "app").write_text("precious")
    assert main(["demo", "--record", str(tmp_path / "app")]) == 2
    assert (tmp_path / "app").read_text() == "precious" and "is not a trace" in capsys.readouterr().err
