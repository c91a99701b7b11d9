import gzip
import itertools
import json
import random
import re
import subprocess
import sys
import tracemalloc

import pytest

from cudaview.analysis.logs import diagnose_log
from cudaview.cli.main import main
from cudaview.logs import stream
from cudaview.logs.reader import read
from cudaview.report.words import worded
from tests.conftest import cuda_program, dump
from tests.rig.toolchain import DATA, DEMOS, ROOT
from tests.terminal import DOWN, ENTER, Terminal

LOGS, SAMPLES = DATA / "logs", ROOT.parent / "shared/logs"
WANTED = {
    "memcheck": [("invalid-read", "gather.cu", 3, 2)],
    "tools": [
        ("race", "/src/scan.cu", 20, 1),
        ("divergent-barrier", "/src/scan.cu", 31, 1),
        ("uninitialized-read", "/src/scan.cu", 40, 1),
        ("api-error", "", None, 1),
        ("leak", "", None, 1),
        ("unrecognised-record", "", None, 1),
    ],
    "progress": [("warp-illegal-address", "", None, 1), ("dump-truncated", "", None, 1)],
    "console": [("warp-illegal-address", "gather.cu", 3, 1), ("crash-reading-variable", "", None, 1)],
    "asserts": [("device-assert", "../aten/Indexing.cu", 1289, 3), ("device-assert", "<frozen runpy>", 88, 1)],
    "xid": [("xid-hardware", "", None, 1), ("xid-kernel", "", None, 1), ("xid-kernel", "", None, 1)],
}


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


FORMS = {
    "clean": (str, None),
    "torch": (prefixed("[rank3]: "), 3),
    "slurm": (prefixed(" 3: "), 3),
    "mpi": (prefixed("[1,3]<stdout>:"), 3),
    "vllm": (prefixed("(Worker_TP3 pid=114) ERROR 12-25 10:00:00 [core.py:7] "), 3),
    "compose": (prefixed("trainer-1  | "), None),
    "ci": (prefixed("2026-12-25T10:00:00.1234567Z   "), None),
    "quoted": (prefixed("> > "), None),
    "stacked": (prefixed("> 2026-12-25T10:00:00Z 0: [rank3]: "), 3),
    "grep": (lambda text: "".join(f"{n}:{line}" for n, line in enumerate(text.splitlines(True))), None),
    "colours": (lambda text: re.sub("(?m)^(.{5})(.*)$", "\x1b[1;31m\\1\x1b[0m\\2\x1b[K", text), None),
    "crlf": (lambda text: "\ufeff" + text.replace("\n", "\r\n"), None),
    "progress bar": (lambda text: " 40%|████      | 4/10 [00:01<00:02, 3.1it/s]" + text, None),
    "one line": (lambda text: text.replace("\n", " "), None),
    "one line with ranks": (lambda text: prefixed("[rank3]: ")(text).replace("\n", " "), 3),
    "web page": (lambda text: f"Advertisement\nSign Up\n{prefixed('- ')(re.sub(' +', ' ', text))}Add Comment\n", None),
    "no-break spaces": (lambda text: text.replace(" ", "\u00a0"), None),
    "separators": (lambda text: re.sub(r"(?<=\d),(?=\d{3}\b)", ".", text), None),
}


@pytest.fixture
def explain(capsys):
    def run(*paths):
        status = main(["explain", "--json", *map(str, paths)])
        return status, json.loads(capsys.readouterr().out)["findings"]

    return run


def findings_in(blocks):
    return diagnose_log(read(block.encode() if isinstance(block, str) else block for block in blocks))


def text_of(name):
    return (LOGS / f"{name}.log").read_text()


def gist(findings):
    return [(one["id"], one.get("file", ""), one.get("line"), one["count"]) for one in findings]


def said(finding):
    return " ".join(
        [finding["summary"], *finding.get("evidence", ()), *finding.get("inferred", ()), finding.get("fix", "")]
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", WANTED)
def test_a_log_as_people_have_it(explain, tmp_path, name, form):
    change, rank = FORMS[form]
    (path := tmp_path / "job.out").write_bytes(change(text_of(name)).encode())
    status, findings = explain(path)
    assert (status, gist(findings)) == (1, WANTED[name])
    assert findings[0].get("ranks") == (rank and [rank])


def test_what_is_said(explain):
    read, assertion, console = (explain(LOGS / f"{name}.log")[1][0] for name in ("memcheck", "asserts", "console"))
    assert (read["thread"], read["address"], read["kernel"][:7]) == ([101, 0, 0], "0x7f3980000000", "gather(")
    for words in (
        "threads 101-102 of block 1",
        "a span of 1 KiB",
        "2,147,479,553 bytes after",
        "cudaDeviceSynchronize failed with error 719",
    ):
        assert words in said(read)
    assert 'index < size && "a: b"' in said(assertion) and "only follows" in said(assertion)
    assert (console["sm"], console["kernel"], "thread" in console) == (1, "gather", False)
    assert "error 11 (cudaErrorInvalidValue)" in explain(LOGS / "tools.log")[1][3]["summary"]
    assert explain(LOGS / "xid.log")[1][2]["address"] == "0x7f3980000000"


def test_ranks_interleaved_within_records(explain, tmp_path):
    ranks = (
        prefixed(f"[rank{n}]: ")(text_of(name)).splitlines(True)
        for n, name in enumerate(["memcheck", "tools", "memcheck"])
    )
    (path := tmp_path / "log").write_text(
        "".join(line for lines in itertools.zip_longest(*ranks, fillvalue="") for line in lines)
    )
    found = explain(path)[1]
    assert gist(one for one in found if one["ranks"] == [1]) == WANTED["tools"]
    assert gist(one for one in found if one["ranks"] == [0, 2]) == [("invalid-read", "gather.cu", 3, 4)]


def test_all_families_gzipped_on_standard_input():
    packed = gzip.compress("".join(map(text_of, WANTED)).encode())
    done = subprocess.run(
        [sys.executable, "-m", "cudaview", "explain", "-", "--json"], input=packed, capture_output=True
    )
    assert {one["id"] for one in json.loads(done.stdout)["findings"]} == {
        one[0] for found in WANTED.values() for one in found
    }


def test_a_paste_that_starts_or_ends_inside_a_record():
    lines = text_of("memcheck").splitlines(keepends=True)
    for start in range(2, 10):
        assert findings_in(["".join(lines[start:])])[0].place.line == 3
    for end in range(11, 16):
        assert [(one.id, one.count) for one in findings_in(["".join(lines[:end])])] == [("invalid-read", 2)]
    assert "unrecognised-record" in [one.id for one in findings_in(["".join(lines[2:])])]


@pytest.mark.parametrize(
    ("text", "status", "id"),
    [
        ("epoch 1\nloss 0.3\n", 2, "nothing-recognised"),
        ("", 2, "nothing-recognised"),
        ("========= COMPUTE-SANITIZER\n", 0, "sanitizer-failed"),
        ("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n", 0, "sanitizer-clean"),
        ("========= ERROR SUMMARY: 1,263 errors\n", 1, "sanitizer-errors"),
    ],
)
def test_only_a_summary_claims_a_clean_run(explain, tmp_path, text, status, id):
    (path := tmp_path / "a.log").write_text(text)
    assert (lambda got, found: (got, found[0]["id"]))(*explain(path)) == (status, id)


def nvlog(functions):
    def record(time, text, severity="inf"):
        return f"23:{59 + time // 60000:02}:{time // 1000 % 60:02}:{time % 1000:03}|{severity}|50| 7|dbg | - {text} "

    load = (
        "OnAfterFunctionFullyLoaded",
        "SuspendContexts (1 contexts)",
        "ResumeContexts (1 contexts)",
        "Waiting for it.",
    )
    records = [record(n // 10 * 1000, text) for n in range(functions) for text in load]
    return record(0, "No context", "err") + "".join(records)


def test_the_back_ends_log():
    (slow,) = findings_in([nvlog(300)])
    assert (slow.id, worded(slow).evidence[0]) == ("lazy-loading", "1,201 records over 29 s.")
    assert "29 waits of about 1.0 s" in worded(slow).evidence[2] and "start-up noise" in worded(slow).evidence[3]
    long_after = "00:20:00:000|inf|50| 7|dbg | - Waiting for it."
    for text in (nvlog(20), nvlog(300) + long_after):
        assert [one.id for one in findings_in([text])] == ["backend-log"]


def test_asking_for_the_last_error_is_no_new_failure():
    hit = "========= Program hit error 11 on CUDA API call to {}\n".format
    (copy,) = findings_in([hit("cudaMemcpy") + hit("cudaGetLastError")])
    assert worded(copy).inferred[0].startswith("cudaGetLastError failed with error 11")


def test_no_record_is_lost_between_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK", 1 << 15)
    (path := tmp_path / "log").write_text(nvlog(2000).replace("Waiting for it.", "[0]"))
    assert worded(findings_in(stream.blocks(str(path)))[0]).evidence[0].startswith("8,001 records")


def test_a_session_switches_that_log_on(newest_gdb, tmp_path):
    """The mock driver has no such log, so the program writes one where the config says."""
    (tmp_path / "records").write_text(nvlog(300) + "\n")
    script = 'read _ to <"$NVLOG_CONFIG_FILE"; cp records "$to"; read _'
    with Terminal("--gdb", newest_gdb, "--backend-log", "/bin/sh", "-c", script, cwd=tmp_path) as terminal:
        terminal.see("Not running").send("r").see("for each of 300 functions")


def test_a_log_and_a_dump_are_joined(explain, tmp_path):
    path, truth = dump("fault")
    (log := tmp_path / "log").write_text(
        prefixed("[rank5]: ")(text_of("progress") + "coredump: All done\n" + text_of("memcheck"))
    )
    (finding,) = explain(path, log)[1]
    assert (finding["lanes"], finding["ranks"]) == ([truth["outlier_lane"]], [5])
    assert "The log agrees: Invalid read" in said(finding)


def test_a_flood_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK", 1 << 16)
    record = "".join(text_of("memcheck").splitlines(True)[1:10])
    for joint in ("\n", " "):
        records = (record.replace("(101,0,0)", f"({n % 256},0,0)") for n in range(4000))
        (path := tmp_path / "log").write_text("".join(records).replace("\n", joint))
        tracemalloc.start()
        (finding,) = findings_in(stream.blocks(str(path)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (finding.count, worded(finding).evidence[0]) == (4000, "In threads 0-255 of block 1.")
        assert peak < path.stat().st_size


def test_no_input_makes_a_pattern_quadratic():
    """Each of these would take many minutes if one were, and the suite's time limit would end it."""
    rng, lines = random.Random(1), [line for name in WANTED for line in text_of(name).splitlines()]
    fillers = [
        " ",
        "<",
        "a<b, ",
        "(",
        ":1",
        "1,",
        "0",
        "=",
        "x",
        "> ",
        "[rank1]: ",
        "#1 ",
        ") at ",
        "] a",
        "0x1 in ",
        "/",
        "CUDA ",
    ]
    for _ in range(120):
        line, filler = rng.choice(lines), rng.choice(fillers)
        at = rng.randrange(len(line) + 1)
        text = (
            f"(cuda-gdb) received signal SIGSEGV, Fault.\n{line[:at]}{filler * (200_000 // len(filler))}{line[at:]}\n"
        )
        assert findings_in([text])[0].id


def test_browsing_leads_to_a_live_session(newest_gdb):
    with Terminal("--gdb", newest_gdb, LOGS / "tools.log", size=(80, 24)) as terminal:
        terminal.see("1 of 6 findings", "scan.cu is not here").send(DOWN * 3 + ENTER).see("no line to stop at")
        assert terminal.send("q").wait_for_exit() == 0
    with Terminal("--gdb", newest_gdb, LOGS / "memcheck.log", cwd=DEMOS) as terminal:
        terminal.see("Invalid read", r"✖ +3 +return table\[index\]").send(ENTER).see("Program and arguments")
        terminal.send(f"{cuda_program('gather')} 2\r").see("A breakpoint is set").send("r")
        terminal.see("Breakpoint 1 at gather.cu:3", r"block \(1,0,0\) thread \(101,0,0\)")


if SAMPLES.is_dir():  # other people's logs, which are not part of the project

    def test_real_samples(explain):
        read, symbols, *_ = explain(SAMPLES / "cuda-memcheck-paste.txt")[1]
        assert (gist([read]), read["address"]) == ([("invalid-read", "../lfcm.cu", 418, 1)], "0x0")
        assert "error 4 (cudaErrorLaunchFailure)" in said(read) and "cudaErrorInvalidSymbol" in symbols["summary"]

        fault, cut, other = explain(SAMPLES / "truncated-dump.txt")[1]
        assert [fault[key] for key in ("device", "sm", "warp", "kernel")] == [4, 60, 1, "memcpy_triton_kernel"]
        assert (cut["id"], other["id"], "74.5 GB" in said(cut)) == ("dump-truncated", "other-dump-opened", True)

        (crash,) = explain(SAMPLES / "host-segfault.txt")[1]
        assert gist([crash]) == [("host-crash", "multidev.cuh", 69, 1)]
        assert all(words in said(crash) for words in ("no fault on the GPU", "optimised", "source has changed"))

        (slow,) = explain(SAMPLES / "backend-nvlog.txt.gz")[1]
        for words in ("205,554 records over 686 s", "3,389", "339 waits", "28 errors are start-up"):
            assert words in said(slow)

        for path in (SAMPLES / "public").glob("*.log"):
            assert not {one["id"] for one in explain(path)[1]} & {"unrecognised-record", "nothing-recognised"}, path
