"""Recording a trace, and reading one back."""

import msgspec
import pytest

from cudaview.binary.kinds import is_trace
from cudaview.cli.main import main
from cudaview.errors import CudaviewError
from cudaview.model.facts.recording import RecordingStopped
from cudaview.report.words import summary
from cudaview.session.session import Motion
from cudaview.trace import follow
from cudaview.trace.recorder import Recorder
from cudaview.trace.records import Source, Step, Verdicts
from cudaview.trace.timeline import Timeline
from tests.rig import toolchain
from tests.session.test_contract import stopped_at


@pytest.mark.parametrize(("kernel", "line", "id"), [("reduce", 4, "divergent-barrier"), ("ballot", 3, "mask-mismatch")])
async def test_tracing_a_warp_into_a_hang(demo, tmp_path, kernel, line, id):
    session = await stopped_at(demo, f"{kernel}.cu:{line}", kernel, blocks=1)
    await session.settled()
    recorder = Recorder(session, str(tmp_path / "t"))
    await session.values.watch("threadIdx.x")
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


@pytest.mark.parametrize(
    "head",
    [
        b'{"format":"cudaview-trace","version":1}',
        b'\xef\xbb\xbf{"format": "cudaview-trace", "version": 1}',
        b'{"version":1,"format":"cudaview-trace"}',
        b'{ "format" : "cudaview-trace" }',
        b'{"format":"cudaview-trace',
    ],
)
def test_a_trace_is_known_however_it_was_saved(head):
    assert is_trace(head)


@pytest.mark.parametrize("head", [b"", b"cudaview-trace", b"x" * 40 + b'"cudaview-trace"'])
def test_other_files_are_not_taken_for_one(head):
    assert not is_trace(head)


def test_version_1_is_written_as_it_was_read():
    decoder = msgspec.json.Decoder(Step | Source | Verdicts)
    _header, *lines = (toolchain.DATA / "version-1/session.trace").read_bytes().splitlines()
    assert [msgspec.json.encode(decoder.decode(line)) for line in lines] == lines


async def test_a_full_disk_stops_the_file_but_not_the_timeline(demo, monkeypatch):
    session = await stopped_at(demo, "gather.cu:11")
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr("cudaview.trace.recorder._create", lambda path: full)
        recorder = Recorder(session, "trace")
    await session.move(Motion.NEXT)
    (finding,) = [finding for finding in session.snapshot.findings if finding.fact(RecordingStopped)]
    assert (finding.id, summary(finding)) == (
        "recording-stopped",
        "The recording has stopped: [Errno 28] No space left on device",
    )
    assert recorder.timeline.steps
