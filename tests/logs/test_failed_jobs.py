"""A small log of each way in which a job fails, against tests/data/logs/jobs/expected.yaml."""

import gzip
import io
import os
import subprocess
import sys

import pytest
import yaml

from cudaview.logs import stream
from tests.logs.forms import FORMS, explained, findings_in, ids, said
from tests.pinned import told
from tests.rig.toolchain import DATA

JOBS = DATA / "logs/jobs"
EXPECTED = yaml.safe_load((JOBS / "expected.yaml").read_text())


def text_of(name):
    return (JOBS / f"{name}.log").read_text()


def keys_of(finding):
    place = finding.get("surfaced_at")
    return finding | ({"surfaced_at": f"{place['file']}:{place['line']}"} if place else {})


@pytest.mark.parametrize("name", EXPECTED)
def test_a_failed_job(explain, name):
    wanted, (status, findings) = EXPECTED[name], explain(JOBS / f"{name}.log")
    first, words = keys_of(findings[0]), " ".join(map(said, findings))
    assert (status, ids(findings)) == (wanted["status"], wanted["ids"])
    assert {key: first.get(key) for key in wanted.get("first", {})} == wanted.get("first", {})
    assert [phrase for phrase in wanted.get("says", ()) if phrase.lower() not in words.lower()] == []
    assert [phrase for phrase in wanted.get("never", ()) if phrase in words] == []
    # Where an error surfaced is never given as the guilty place, and nobody is blamed without cause.
    for key in ("line", "ranks", "waiting_ranks"):
        assert key in wanted.get("first", {}) or key not in first or name == "sanitizer-probe"


@pytest.mark.parametrize("path", sorted(JOBS.parent.rglob("*.log")), ids=lambda path: path.stem)
def test_all_that_is_said_of_a_log(path, snapshot):
    assert told(explained(path.read_text())) == snapshot


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_gives_the_same(form):
    def gist(text):
        findings = findings_in(stream.blocks(io.BytesIO(text.encode())))
        places = [
            (finding.place.file_line, finding.surfaced_at and finding.surfaced_at.file_line) for finding in findings
        ]
        return [(finding.id, finding.error) for finding in findings], places

    change, rank = FORMS[form]
    names = [name for name in EXPECTED if rank is None or "ranks" not in EXPECTED[name].get("first", {})]
    assert {name: gist(change(text_of(name))) for name in names} == {name: gist(text_of(name)) for name in names}


def test_ranks_with_a_file_each_are_put_together(explain, tmp_path):
    for line in text_of("timeout-after-crash").splitlines(keepends=True):
        with (tmp_path / f"{line[1:6]}.err").open("a") as file:
            file.write(line)
    (memory,) = explain(tmp_path)[1]
    assert (memory["id"], memory["ranks"], memory["waiting_ranks"]) == ("out-of-memory", [2], [0, 1, 3])
    assert len(memory["inputs"]) == 4

    (tmp_path / "rank2.err").unlink()
    (timeout,) = explain(tmp_path)[1]
    assert (timeout["id"], timeout["ranks"]) == ("collective-timeout", [2])


def test_the_logs_of_different_runs_are_kept_apart(explain, tmp_path):
    (tmp_path / "1.out").write_text(text_of("timeout-after-crash"))
    (tmp_path / "2.out").write_text(text_of("nccl-timeout"))
    assert ids(explain(tmp_path)[1]) == ["out-of-memory", "collective-timeout"]
    assert ids(explain(JOBS / "traceback.log", JOBS / "library-status.log")[1]) == ["cuda-error", "cuda-error"]


def test_an_xid_in_another_file_is_joined(explain, tmp_path):
    (tmp_path / "dmesg").write_text(text_of("xid-joined").splitlines()[1])
    (xid,) = explain(JOBS / "traceback.log", tmp_path / "dmesg")[1]
    assert (xid["id"], xid["error"], xid["surfaced_at"]["line"]) == ("xid-kernel", "cudaErrorIllegalAddress", 96)
    assert any("Also reported as" in sentence for sentence in xid["inferred"])
    assert ids(explain(JOBS / "oom.log", tmp_path / "dmesg")[1]) == ["xid-kernel", "out-of-memory"]


def test_a_folder_is_read_without_its_checkpoints_and_its_code(explain, tmp_path):
    error, weights = text_of("traceback").encode(), bytes(range(256)) * 16
    (tmp_path / "model.pt").write_bytes(b"PK\3\4\0\0" + error)
    (tmp_path / "data.tar.gz").write_bytes(gzip.compress(weights + error))
    (tmp_path / "shard_0").write_bytes(b"\x80\2\0" + weights + error)
    (tmp_path / "check.cu").write_bytes(error)
    (tmp_path / "job.out").write_text(text_of("oom"))
    assert ids(explain(tmp_path)[1]) == ["out-of-memory"]
    assert ids(explain(tmp_path / "shard_0")[1]) == ["cuda-error"]  # a file that is named is read


def test_a_binary_file_is_given_up_after_its_first_page(explain, tmp_path):
    with open(tmp_path / "shard_0", "wb") as checkpoint:
        checkpoint.truncate(1 << 40)  # reading it would take an hour
    (tmp_path / "job.out").write_text(text_of("oom"))
    assert ids(explain(tmp_path)[1]) == ["out-of-memory"]


def test_a_report_is_printed_in_an_ascii_locale():
    argv = [sys.executable, "-m", "cudaview", "explain", str(DATA / "logs/memcheck.log")]
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(argv, env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"") and b"Invalid read" in done.stdout


def test_what_a_debugger_would_be_warned_of_is_not_said_of_a_log():
    lines = ["srun: job ended with signal 6", "ptrace: Operation not permitted.", text_of("resources")]
    assert ids(explained(*lines)) == ["launch-out-of-resources"]
    assert ids(explained("(cuda-gdb) run", text_of("nccl-timeout"))) == ["collective-timeout"]
    assert ids(explained("(cuda-gdb) attach 7", "ptrace: Operation not permitted.")) == ["ptrace-denied"]


def test_the_thread_that_waits_for_the_gpu_is_found_among_all():
    stacks = [
        "(cuda-gdb) thread apply all bt",
        'Thread 3 (Thread 0x7f01 (LWP 9) "cuda-EvtHandlr"):',
        "#0  0x00007f01 in poll () from /lib64/libc.so.6",
        'Thread 2 (Thread 0x7f02 (LWP 8) "worker"):',
        "#0  0x00007f02 in cudaDeviceSynchronize () from /lib64/libcudart.so.12",
        "#1  0x00007f03 in Pool::drain (this=0x1) at pool.cpp:40",
        'Thread 1 (Thread 0x7f03 (LWP 7) "app"):',
        "#0  0x00007f04 in pthread_join () from /lib64/libc.so.6",
    ]
    for stop in ([], ['Thread 1 "app" received signal SIGINT, Interrupt.']):
        host, kernel = explained(*stop, *stacks, text_of("gdb-kernels"))
        assert (host["line"], kernel["id"]) == (40, "kernel-running") and "in cudaDeviceSynchronize" in said(host)


def test_a_healthy_jobs_log_shows_no_failure():
    assert explained(text_of("healthy")) == []
