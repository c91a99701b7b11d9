"""Causes that only plain words give: last words, compilers, checks and messages. And advice that fits the set-up."""

import re
import subprocess

import pytest

from cudaview.catalogue import messages
from tests.conftest import need
from tests.logs.forms import explained, gist, ids, prefixed, raised, said, steps, torchrun_failed

ABORTED = "run.sh: line 6:  3391 Aborted                 (core dumped) ./serve\n"


def output_of(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.stdout


@pytest.mark.parametrize(("compiler", "name"), [("g++", "k.cpp"), ("nvcc", "k.cu")])
def test_the_first_error_of_a_real_compiler(compiler, name, tmp_path):
    need(compiler)
    (tmp_path / name).write_text("int a() {\n  return stride;\n}\nint b() {\n  return pitch;\n}\n")
    wrapper = raised("RuntimeError: Error building extension 'k'")
    (finding,) = explained(output_of(compiler, "-c", name, cwd=tmp_path), wrapper)
    assert (finding["id"], finding["file"], finding["line"]) == ("build-error", name, 2)
    assert "stride" in finding["summary"]
    assert "pdb" not in said(finding)


@pytest.mark.parametrize(
    ("body", "id", "words"),
    [("assert(1 > 2);", "failed-check", "k.cpp:4: Assertion `1 > 2' failed"),
     ('throw std::runtime_error("no such shard");', "uncaught-exception", "no such shard")],
)  # fmt: skip
def test_a_real_program_that_gives_up(body, id, words, tmp_path):
    need("g++")
    (tmp_path / "k.cpp").write_text(f"#include <cassert>\n#include <stdexcept>\nint main() {{\n{body}\n}}\n")
    subprocess.run(["g++", "k.cpp"], cwd=tmp_path, check=True)
    (finding,) = explained(output_of("bash", "-c", "ulimit -c 0; ./a.out; true", cwd=tmp_path))
    assert (finding["id"], words in finding["summary"], "SIGABRT" in said(finding)) == (id, True, True)


def test_a_compilers_error_inside_a_message():
    message = "RuntimeError: Error building extension 'k': [1/2] nvcc -c k.cu"
    (finding,) = explained(raised(message) + "k.cu:3:10: fatal error: t.h: No such file or directory")
    assert (finding["id"], finding["line"], finding["action"]) == ("build-error", 3, "fix-setup")
    assert "cannot find t.h" in said(finding)


@pytest.mark.parametrize("prefix", ["", "[rank2]: ", "(Engine pid=7) ERROR 07-09 12:00:43 [core.py:11] "])
def test_a_message_keeps_its_later_lines(prefix):
    text = raised("ValueError: No kernel fits. Reasons:\nMarlin requires capability 80, and it is 75")
    (finding,) = explained(prefixed(prefix)(text) + "INFO 07-09 12:00:44 the next line")
    assert [line.strip() for line in finding["exhibits"][0]["lines"]] == ["Marlin requires capability 80, and it is 75"]
    assert "too old" in said(finding)


def test_a_native_line_in_a_message_is_the_place():
    (finding,) = explained(raised("RuntimeError: gemm, /src/moe/launch.cuh:118, Error Internal"))
    assert (finding["file"], finding["line"], finding["surfaced_at"]["line"]) == ("/src/moe/launch.cuh", 118, 12)
    (finding,) = explained(raised("RuntimeError: [enforce fail at inline_container.cc:595] . unexpected pos 1 vs 0"))
    assert "file" not in finding


def test_a_wrapper_folds_under_the_traceback_that_it_quotes():
    inner = raised("ImportError: /env/scan_cuda.cpython-312.so: undefined symbol: _ZN3c104cuda9SetDeviceEi", line=4)
    (finding,) = explained(raised("RuntimeError: The actor failed to import:", "setup") + "\n" + inner)
    assert finding["surfaced_at"]["line"] == 4
    assert "scan_cuda was built against another PyTorch" in said(finding)


@pytest.mark.parametrize(
    ("text", "is_advised"),
    [
        (raised("KeyError: 'x'"), True),
        (raised("KeyError: 'x'", file="/env/lib/python3.12/site-packages/vllm/core.py"), False),
        (prefixed("[rank1]: ")(raised("KeyError: 'x'")), False),
        (raised("KeyError: 'x'") + torchrun_failed(1), False),
    ],
)
def test_pdb_is_for_the_users_own_frame_in_one_process(text, is_advised):
    assert ("pdb" in said(explained(text)[0])) == is_advised


@pytest.mark.parametrize(
    ("message", "words", "action"),
    [
        ("ModuleNotFoundError: No module named 'peft.tuners'", "cannot find peft.tuners", "fix-setup"),
        ("OSError: [Errno 28] No space left on device", "df -h", "fix-setup"),
        ("OSError: [Errno 116] Stale file handle", "Run it again", "retry"),
        ("RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)", "no kernel is at fault", "fix-code"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/a.json'", "relative", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/a.json'", "not there", None),
        ("NameError: name 'item' is not defined", "pdb", "fix-code"),
    ],
)
def test_a_common_message(message, words, action):
    (finding,) = explained(raised(message))
    assert (words in said(finding), finding.get("action")) == (True, action)


def test_a_row_of_the_table_names_something_only_if_its_pattern_does():
    for message in messages._table().values():
        assert ("{}" in message.meaning + message.fix) == bool(re.compile(message.pattern).groups), message.name


def test_no_room_for_the_cache():
    loaded = "Load weight begin. avail mem=23.10 GB\nLoad weight end. avail mem=4.35 GB, mem usage=18.75 GB.\n"
    (finding,) = explained(
        loaded + raised("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.")
    )
    assert finding["id"] == "out-of-memory"
    assert "take 18.75 GB of the 23.10 GB" in said(finding)


def test_the_last_words_before_an_ending_with_no_cause():
    usual, new = "WARNING the cache is cold\n", "WARNING the plan has no shard 7\n"
    (finding,) = explained(usual + steps(1, 900) + usual + new + "shard reader: cannot seek\n" + ABORTED)
    assert finding["exhibits"][0]["lines"] == ["903  WARNING the plan has no shard 7", "904  shard reader: cannot seek"]
    assert "not the cause" not in said(finding)


@pytest.mark.parametrize(
    "line",
    [
        "./serve: error while loading shared libraries: libcudart.so.12: cannot open shared object file",
        "/usr/bin/python3: can't open file '/srv/fit.py': [Errno 2] No such file or directory",
        "vllm serve: error: unrecognized arguments: --fast",
        "job.sh: line 9: torchrun: command not found",
    ],
)
def test_a_program_that_gives_up_in_a_line(report_of, line):
    report = report_of(f"starting\n{line}\n{torchrun_failed(2)}")
    assert gist(report) == (1, "died", ["error program-error"])
    assert report["findings"][0]["fix"]


def test_such_a_line_ends_nothing_if_more_follows(report_of):
    assert report_of("job.sh: line 9: nvcc: command not found\n" + steps(1, 9) + "Training finished\n")["status"] == 0


FRAGMENTED = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 40.00 GiB "
    "of which 1.00 GiB is free. Including non-PyTorch memory, this process has 39.00 GiB memory in use. Of the "
    "allocated memory 28.00 GiB is allocated by PyTorch, and 10.00 GiB is reserved by PyTorch but unallocated. Set "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)


@pytest.mark.parametrize(
    ("error", "shown", "advice"),
    [
        (raised("RuntimeError: CUDA error: misaligned address"), "+ export CUDA_LAUNCH_BLOCKING=1", "BLOCKING=1 C"),
        (FRAGMENTED, "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "expandable_segments:True COMMAND"),
        ("ncclSystemError: System call failed", "NCCL INFO Bootstrap : Using eth0", "NCCL_DEBUG=INFO COMMAND"),
        ("a:1:2 [0] NCCL WARN NET/IB : Got completion with error 12", "NCCL INFO Using network Socket", "IB_DISABLE"),
        ("CUDA error: operation not permitted when stream is capturing", "enforce_eager=True", "vLLM: --enforce"),
    ],
)  # fmt: skip
def test_advice_that_has_been_followed_is_dropped(error, shown, advice):
    (without,), (with_it,) = explained(error), explained(shown, error)
    assert (advice in without["fix"], advice in with_it["fix"], bool(with_it["fix"])) == (True, False, True)


def timeout(rank, number, operation):
    return (
        f"[rank{rank}]:[E412 10:05:31.1 ProcessGroupNCCL.cpp:6] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Watchdog "
        f"caught collective operation timeout: WorkNCCL(SeqNum={number}, OpType={operation}, NumelIn=1, NumelOut=1, "
        "Timeout(ms)=300000) ran for 300011 milliseconds before timing out."
    )


NETWORK = "a:1:2 [0] NCCL INFO Using network IB\na:1:2 [0] NCCL INFO comm 0x1 rank 0 nranks 3 cudaDev 0 - Init COMPLETE"


@pytest.mark.parametrize(("operation", "blamed"), [("BROADCAST", False), ("ALLREDUCE", True)])
def test_a_broadcast_lets_its_root_run_ahead(operation, blamed):
    (finding,) = explained(NETWORK, timeout(0, 44, operation), timeout(1, 9, operation), timeout(2, 9, operation))
    assert (finding.get("waiting_ranks") == [1, 2], "network is IB" in said(finding)) == (blamed, not blamed)


@pytest.mark.parametrize("number", [1, 2])
def test_a_first_collective_that_never_ends_blames_the_transport(number):
    (finding,) = explained(NETWORK, *(timeout(rank, number, "ALLREDUCE") for rank in range(3)))
    assert ("has never worked" in said(finding), "NCCL_NET=Socket" in finding["fix"]) == (number == 1, number == 1)


def test_ranks_that_are_idle_in_the_default_group():
    line = (
        "[rank{}]:[E611 03:10:44.5 P.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank {}] Received a dump signal due to a "
        "collective timeout from {} and we will dump. Last enqueued NCCL work: 512, last completed NCCL work: 512."
    )
    (finding,) = explained(line.format(1, 1, "this local rank"), line.format(0, 0, "rank 1"))
    assert "Ranks 0-1 had finished all 512" in said(finding)


def test_gloo_gets_another_size():
    mismatch = "  what():  [enforce fail at gloo/pair.cc:456] op.preamble.length <= op.nbytes. 2732 vs 8."
    lost = prefixed("[rank1]: ")(raised("RuntimeError: [gloo/pair.cc:5] Connection reset by peer"))
    assert ids(explained(mismatch, lost)) == ["collective-mismatch"]


def test_a_bystander_at_a_barrier_may_speak_first():
    bystander = "[rank2]: RuntimeError: Rank 2 successfully reached monitoredBarrier, but received errors while waiting"
    (finding,) = explained(
        bystander, "[rank0]: RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 3 ms"
    )
    assert (finding["ranks"], finding["waiting_ranks"]) == ([1], [0, 2])


def test_a_gpu_that_is_busy_after_a_crash():
    busy, crash = "CUDA error: CUDA-capable device(s) is/are busy or unavailable", "CUDA error: misaligned address"
    assert (len(explained(crash, busy)), len(explained(busy, crash))) == (1, 2)


def test_a_compute_buffer_is_not_mended_by_fewer_layers():
    failed = "alloc_buffer: allocating 212480.00 MiB on device 0: cudaMalloc failed: out of memory"
    assert "fewer layers" in explained(failed)[0]["fix"]
    assert "--ubatch-size" in explained(failed, "llama_init: failed to allocate compute buffers")[0]["fix"]


def test_the_call_that_the_sanitizer_saw_is_the_cause_of_a_bad_argument():
    (finding,) = explained(
        '========= Program hit cudaErrorInvalidValue (error 1) due to "invalid argument" on CUDA API call to cudaFree.',
        "=========     Saved host backtrace up to driver entry point at error",
        "=========         Host Frame: Pool::drop() [0x91c0] in app",
        "========= ",
        "[DEBUG] chunk 7 [ERROR] pool.cu:88 (CUDA: invalid argument)",
    )
    assert (finding["id"], finding["severity"], "In Pool::drop" in said(finding)) == ("api-error", "error", True)


def test_a_shuffle_outside_its_mask():
    (finding,) = explained(
        "========= Illegal instruction",
        "=========     at __cuda_sm70_shflsync_down+0x70",
        "=========     by thread (20,0,0) in block (3,0,0)",
        "=========         Device Frame: __shfl_down_sync(unsigned int)+0x150 in sm_30_intrinsics.hpp:449",
        "=========         Device Frame: total(float)+0x2a0 in sum.cu:34",
    )
    assert (finding["file"], finding["line"], "mask" in finding["fix"]) == ("sum.cu", 34, True)


def test_one_fault_that_cuda_gdb_names_twice():
    (finding,) = explained(
        "(cuda-gdb) run\nIllegal access to address (@shared)0x840 detected.",
        'Thread 1 "app" received signal CUDA_EXCEPTION_1, Lane Illegal Address.',
        "CUDA Exception: Warp Out-of-range Address",
        'Thread 1 "app" received signal CUDA_EXCEPTION_5, Warp Out-of-range Address.',
    )
    assert (finding["id"], finding["address"]) == ("warp-out-of-range-address", "0x840")


@pytest.mark.parametrize(
    "text",
    ["CUDA Exception: Warp Illegal Address stderr F stderr F",
     "========= Warp illegal address stderr F\n=========     at k+0x10"],
)  # fmt: skip
def test_no_id_is_made_of_a_logs_text(text):
    assert ids(explained(text)) == ["gpu-exception"]


def test_tensorflow_calls_a_number_unknown_where_it_has_no_driver():
    (finding,) = explained(
        "2026-02-14 21:59:34.9: W tensorflow/cuda_driver.cc:312] failed call to cuInit: UNKNOWN ERROR (303)"
    )
    assert (finding["severity"], finding["error"]) == ("warning", "cudaErrorSharedObjectInitFailed")
