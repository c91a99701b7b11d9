import gzip
import itertools
import json
import subprocess
import sys
import tracemalloc

import pytest

from cudaview.logs import stream
from cudaview.logs.sanitizer import Sanitizer
from cudaview.report.words import worded
from tests.conftest import cuda_program, dump
from tests.logs.forms import FORMS, findings_in, prefixed, said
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


def text_of(name):
    return (LOGS / f"{name}.log").read_text()


def gist(findings):
    return [(finding["id"], finding.get("file", ""), finding.get("line"), finding["count"]) for finding in findings]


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
    assert 'index < size && "a: b"' in said(assertion) and "As a result" in said(assertion)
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
    assert gist(finding for finding in found if finding["ranks"] == [1]) == WANTED["tools"]
    assert gist(finding for finding in found if finding["ranks"] == [0, 2]) == [("invalid-read", "gather.cu", 3, 4)]


def test_all_families_gzipped_on_standard_input():
    packed = gzip.compress("".join(map(text_of, WANTED)).encode())
    done = subprocess.run(
        [sys.executable, "-m", "cudaview", "explain", "-", "--json"], input=packed, capture_output=True
    )
    assert {finding["id"] for finding in json.loads(done.stdout)["findings"]} == {
        finding[0] for found in WANTED.values() for finding in found
    }


def test_a_paste_that_starts_or_ends_inside_a_record():
    lines = text_of("memcheck").splitlines(keepends=True)
    for start in range(2, 10):
        assert findings_in(["".join(lines[start:])])[0].place.line == 3
    for end in range(11, 16):
        assert [(finding.id, finding.count) for finding in findings_in(["".join(lines[:end])])] == [("invalid-read", 2)]
    assert "unrecognised-record" in [finding.id for finding in findings_in(["".join(lines[2:])])]


@pytest.mark.parametrize(
    ("text", "status", "id"),
    [
        ("epoch 1\nloss 0.3\n", 2, "no-ending"),
        ("apples\npears\n", 2, "nothing-recognised"),
        ("", 2, "nothing-recognised"),
        ("========= COMPUTE-SANITIZER\n", 0, "sanitizer-failed"),
        ("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n", 0, "sanitizer-clean"),
        ("========= Target application returned an error\n========= ERROR SUMMARY: 0 errors\n", 1, "sanitizer-failed"),
        ("========= ERROR SUMMARY: 1,263 errors\n", 1, "sanitizer-errors"),
    ],
)
def test_only_a_summary_claims_a_clean_run(explain, tmp_path, text, status, id):
    (path := tmp_path / "a.log").write_text(text)
    got, findings = explain(path)
    assert (got, findings[0]["id"]) == (status, id)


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
        assert [finding.id for finding in findings_in([text])] == ["backend-log"]


def test_asking_for_the_last_error_is_no_new_failure():
    hit = "========= Program hit error 11 on CUDA API call to {}\n".format
    (copy,) = findings_in([hit("cudaMemcpy") + hit("cudaGetLastError")])
    assert worded(copy).inferred[0].startswith("Repeated by a later check: cudaGetLastError failed with error 11")


def test_no_record_is_lost_between_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK", 1 << 15)
    (path := tmp_path / "log").write_text(nvlog(2000).replace("Waiting for it.", "[0]"))
    assert worded(findings_in(stream.blocks(path.open("rb")))[0]).evidence[0].startswith("8,001 records")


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


def test_a_dump_takes_from_the_log_where_its_error_surfaced(explain, tmp_path):
    ending = "failed (exitcode: -6) local_rank: 0 (pid: 7) of binary: python\n"
    (log := tmp_path / "log").write_text(text_of("jobs/traceback") + ending)
    (fault,) = explain(dump("fault")[0], log)[1]
    assert (fault["file"][-9:], fault["error"], fault["surfaced_at"]["line"]) == (
        "gather.cu",
        "cudaErrorIllegalAddress",
        96,
    )
    assert [finding["id"] for finding in explain(dump("fault")[0], LOGS / "jobs/setup.log")[1]][1:] == ["cuda-error"]


def test_a_flood_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK", 1 << 16)
    record = "".join(text_of("memcheck").splitlines(True)[1:10])
    for joint in ("\n", " "):
        records = (record.replace("(101,0,0)", f"({n % 256},0,0)") for n in range(4000))
        (path := tmp_path / "log").write_text("".join(records).replace("\n", joint))
        tracemalloc.start()
        (finding,) = findings_in(stream.blocks(path.open("rb")))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (finding.count, worded(finding).evidence[0]) == (4000, "In threads 0-255 of block 1.")
        assert peak < path.stat().st_size


def test_records_that_are_known_by_their_shape_count_like_any_other(monkeypatch):
    def flood(prefix):
        record = "".join(text_of("memcheck").splitlines(True)[1:10])
        records = [
            record.replace("(101,", f"({n},").replace("0x7f3980000000", hex(0x7F3980000000 + n)) for n in range(9)
        ]
        return prefixed(prefix)("".join(records) + records[0].replace("cu:3", "cu:4") + text_of("memcheck"))

    text = flood("[rank1]: ") + flood("(Worker_TP2 pid=7) ") + flood("") + flood("2026-12-25T10:00:00.1Z [rank4]: ")
    quick = findings_in([text])
    monkeypatch.setattr(Sanitizer, "take_whole_records", lambda self, block, start, offset: start)
    assert quick == findings_in([text])
    assert [(finding.place.line, finding.count) for finding in quick] == [(3, 44), (4, 4)]


def test_a_frame_that_the_sanitizer_lists_twice_is_shown_once():
    (barrier,) = findings_in(
        [
            "========= Barrier error detected. Divergent thread(s) in warp\n"
            "=========     at 0xf0 in /src/a.cu:7:meet(int*)\n"
            "=========     Device Frame:/src/a.cu:7:meet(int*) (meet(int*) : 0xf0)\n"
            "=========     Device Frame:/src/a.cu:20:outer(int*) (outer(int*) : 0x30)\n"
        ]
    )
    assert [line.split()[1] for line in worded(barrier).exhibits[0].lines] == ["a.cu:7", "a.cu:20"]


def test_only_a_failed_allocation_is_offered_as_the_cause_of_a_bad_access():
    hit = '========= Program hit {} due to "x" on CUDA API call to {}.\n========= \n'.format
    for error, call, is_offered in [
        ("cudaErrorMemoryAllocation (error 2)", "cudaMalloc", True),
        ("cudaErrorNoKernelImageForDevice (error 209)", "cudaFuncGetAttributes", False),
    ]:
        access = findings_in([hit(error, call) + text_of("memcheck")])[0]
        assert ("may lie earlier" in " ".join(worded(access).inferred)) == is_offered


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
            assert not {finding["id"] for finding in explain(path)[1]} & {
                "unrecognised-record",
                "nothing-recognised",
            }, path
