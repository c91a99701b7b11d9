"""Logs as Docker, journald, Kubernetes and terminals store them, floods, and many files."""

import io
import json
import pickle
import random
import re
import subprocess
import sys

import pytest

from cudaview.logs import reader, stream
from cudaview.machine.shell import Shell
from cudaview.model.logs.programs import PythonException
from tests.logs.forms import findings_in, prefixed, raised, steps
from tests.logs.test_failed_jobs import EXPECTED, text_of
from tests.logs.test_outcomes import FIRST_RUN, TIME_LIMIT

TIME = "2026-12-30T10:00:00.123456789Z"


def each_line(write):
    return lambda text: "".join(write(line) + "\n" for line in text.splitlines())


def cri_in_parts(line):
    return f"{TIME} stderr P {line[:30]}\n{TIME} stderr F {line[30:]}"


STORED = {
    "docker": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr", "time": TIME})),
    "journald": each_line(lambda line: json.dumps({"__REALTIME_TIMESTAMP": "1798000000000000", "MESSAGE": line})),
    "journald's bytes": each_line(lambda line: json.dumps({"__REALTIME_TIMESTAMP": "1", "MESSAGE": [*line.encode()]})),
    "cloud": lambda text: json.dumps([{"textPayload": line} for line in text.splitlines()], indent=2),
    "cri": each_line(cri_in_parts),
    "journalctl": prefixed("Dec 30 10:00:00 node7 python[4242]: "),
    "pdsh": prefixed("node7: "),
    "kubectl": prefixed("[pod/trainer-0/main] "),
}


def found_in(text):
    return findings_in(stream.blocks(io.BytesIO(text.encode())))


def gist(text):
    return [(each.id, each.severity, each.place, each.surfaced_at, each.ranks) for each in found_in(text)]


@pytest.mark.parametrize("form", STORED)
def test_a_stored_log_gives_the_same(form):
    assert {name: gist(STORED[form](text_of(name))) for name in EXPECTED} == {
        name: gist(text_of(name)) for name in EXPECTED
    }


def test_the_host_and_the_time_come_from_the_store():
    (finding,) = found_in(STORED["journalctl"](raised("KeyError: 1")))
    assert (finding.hosts, finding.time) == (("node7",), "--12-30T10:00:00")


@pytest.mark.parametrize("width", [80, 120])
def test_a_wrapped_log_gives_less_and_never_something_else(width):
    for name in EXPECTED:
        lines = text_of(name).splitlines()
        wrapped = "".join(f"{line[at : at + width]}\n" for line in lines for at in range(0, len(line) or 1, width))
        assert {each.id for each in found_in(wrapped)} <= {each.id for each in found_in(text_of(name))}, name


def test_a_cut_log_never_seems_to_have_finished(report_of):
    text, rng = steps(1, 9) + FIRST_RUN + TIME_LIMIT, random.Random(1)
    assert {report_of(text[: rng.randrange(len(text))])["status"] for _ in range(40)} == {1, 2}


def flood(line, count=30_000):
    return "".join(map(line, range(count)))


def test_a_flood_is_not_read_line_by_line_and_hides_nothing(monkeypatch):
    taken, take = [], reader._Reader._take_line
    monkeypatch.setattr(reader._Reader, "_take_line", lambda self, start: taken.append(start) or take(self, start))
    usual = flood(lambda n: f"[rank{n % 4}]: request {n}: CUDA error: misaligned address\n")
    rare = "[rank9]: request 5: CUDA error: misaligned address\n"
    findings = found_in(usual + rare + usual + "[rank1]: CUDA error: out of memory\n" + usual)
    assert [(each.error, each.ranks) for each in findings] == [
        ("cudaErrorMisalignedAddress", (0, 1, 2, 3, 9)),
        ("cudaErrorMemoryAllocation", (1,)),
    ]
    assert len(taken) < 20_000


@pytest.mark.parametrize("count", range(2000, 2060, 12))
def test_a_flood_of_tracebacks_makes_up_no_other(count):
    """The start of one, and the end of another after the blocks that are skipped, must not be joined."""

    def deep(n):
        frames = f'  File "/srv/{"ab"[n % 2]}.py", line 3, in load\n    load()\n' * 9
        return f"Traceback (most recent call last):\n{frames}{('KeyError', 'OSError')[n % 2]}: {n}\n"

    records = reader.read(stream.blocks(io.BytesIO(flood(deep, count).encode()))).of(PythonException)
    assert [(each.record.kind, len(each.record.traceback.frames)) for each in records] == [
        ("KeyError", 9),
        ("OSError", 9),
    ]


def test_a_flood_of_asserts_is_counted():
    (finding,) = found_in(
        flood(lambda n: f"k.cu:4: k: block: [{n // 64},0,0], thread: [{n % 64},0,0] Assertion `i` failed.\n")
    )
    spread = finding.claims[0].fact
    assert (finding.count, len(spread.threads), len(spread.blocks)) == (30_000, 64, 469)


def test_a_remote_folder_takes_few_round_trips(tmp_path, monkeypatch, explain):
    for rank in range(60):
        (tmp_path / f"rank{rank}.log").write_text(prefixed(f"[rank{rank}]: ")(raised("KeyError: 1")))
    idle, send = [], Shell.send
    monkeypatch.setattr(Shell, "send", lambda self, script: idle.append(not self._waiting) or send(self, script))
    (_, (finding,)) = explain("--via", "env", tmp_path)
    assert finding["ranks"] == list(range(60))
    assert sum(idle) < 40


def test_many_flight_records_are_read_on_several_cores(tmp_path):
    for rank in range(40):
        entry = {"record_id": 1, "profiling_name": "nccl:all_reduce", "process_group": ("0", "default_pg")}
        entry |= {"collective_seq_id": 8 if rank == 5 else 9, "retired": rank == 5}
        record = {"version": "2.10", "entries": [entry], "pg_config": {"0": {"ranks": str([*range(40)])}}}
        (tmp_path / f"trace_{rank}").write_bytes(pickle.dumps(record, 2)[: -9 if rank == 7 else None])
    report = json.loads(
        subprocess.run([sys.executable, "-m", "cudaview", "explain", "--json", tmp_path], capture_output=True).stdout
    )
    assert report["findings"][0]["ranks"] == [5]
    assert [re.sub(".*/", "", each["input"]) for each in report["unread"]] == ["trace_7"]
