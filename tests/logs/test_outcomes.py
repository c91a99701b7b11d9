"""How a run ended, what it survived, and which run of a log counts."""

import json

import pytest

from tests.logs.forms import gist, prefixed, raised, said, steps, torchrun_failed

CANCELLED = "slurmstepd: error: *** JOB 71 ON elm-2 CANCELLED AT 2026-03-02T14:00:00{} ***\n"
TIME_LIMIT = CANCELLED.format(" DUE TO TIME LIMIT")
LOGGED = "2026-03-02 10:{n}:00 INFO step {n} loss 1.{n}"
REQUEST = 'INFO:     10.0.0.1:5000 - "POST /v1/completions HTTP/1.1" {}\n'
SHUT_DOWN = "INFO:     Shutting down\nINFO:     Application shutdown complete.\n"
ENGINE_DEAD = raised("vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.", "output_handler")
ENDED = ["error process-ended"]


@pytest.mark.parametrize(
    ("line", "outcome", "words", "keys"),
    [
        (CANCELLED.format(""), "stopped", "cancelled job 71", {"hosts": ["elm-2"], "time": "2026-03-02T14:00:00"}),
        (TIME_LIMIT, "stopped", "time limit", {"action": None}),
        (CANCELLED.format(" DUE TO PREEMPTION"), "stopped", "took the nodes", {"action": "retry"}),
        (CANCELLED.format(" DUE TO NODE FAILURE"), "stopped", "nodes failed", {"action": "retry"}),
        ("=>> PBS: job killed: walltime 3630 exceeded limit 3600", "stopped", "time limit", {}),
        ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.", "stopped", "time limit", {}),
        ("W0302 10:00:00.0 77 api.py:719] Received 1 death signal, shutting down workers", "stopped", "setsid", {}),
        ("W0302 10:00:00.0 77 api.py:7] Received Signals.SIGTERM death signal, shutting", "stopped", "SIGTERM", {}),
        ("[ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = -9", "died", "memory", {}),
        ("run.sh: line 4:  3391 Killed                  python fit.py", "died", "SIGKILL", {}),
        ("Killed", "died", "SIGKILL", {}),
        ("srun: error: elm-3: tasks 0-3: Exited with exit code 137", "died", "reports SIGKILL", {"hosts": ["elm-3"]}),
        ("srun: error: elm-3: task 2: Out Of Memory", "died", "host ran out", {"ranks": None}),
        ("srun: error: elm-3: task 2: Segmentation fault", "died", "PYTHONFAULTHANDLER", {}),
        ("elm-4.hsn: rank 6 died from signal 11 and dumped core", "died", "SIGSEGV", {"ranks": [6]}),
        ("mpirun noticed that process rank 3 with PID 0 on node elm-5 exited on signal 9 (Killed).", "died", "SIGKILL",
         {"ranks": [3], "hosts": ["elm-5"]}),
        (raised("RuntimeError: DataLoader worker (pid 88) is killed by signal: Killed."), "died", "DataLoader", {}),
        ("ERROR 03-02 10:00:00 [x.py:2] Worker proc VllmWorker-0 died unexpectedly, shutting", "died", "dmesg", {}),
        ("fit.service: Main process exited, code=killed, status=9/KILL", "died", "SIGKILL", {}),
    ],
)  # fmt: skip
def test_an_ending(report_of, line, outcome, words, keys):
    report = report_of(steps(1, 4) + line + "\n")
    (finding,) = report["findings"]
    assert gist(report) == (1, outcome, ENDED)
    assert words in said(finding)
    assert "step 4, with a loss of 1.4, on line 4" in said(finding)
    assert {key: finding.get(key) for key in keys} == keys


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (steps(1, 4) + "{'train_runtime': 65.07, 'epoch': 3.0}\n", (0, "finished", ["note run-finished"])),
        (steps(1, 4) + "real\t1m4.1s\nuser\t9m4.4s\nsys\t0m4.5s\n", (0, "finished", ["note run-finished"])),
        (steps(1, 4) + "Done.\n", (0, "finished", ["note run-finished"])),
        (steps(1, 4, "step {n}/4 loss 1.{n}"), (0, "finished", ["note run-finished"])),
        (steps(1, 4, "epoch 2 step {n}/4 loss 1.{n}"), (2, "unknown", ["warning no-ending"])),
        (steps(1, 4), (2, "unknown", ["warning no-ending"])),
        ("Loading shards: 100%|###| 2/2 [00:02<00:00,  1.3s/it]\n", (2, "unknown", ["warning no-ending"])),
        (steps(1, 4) + "cannot save the model\nDone.\n", (2, "unknown", ["warning no-ending"])),
        (steps(1, 4) + raised("KeyError: 'x'") + "Job finished\n", (1, "died", ["error python-exception"])),
        (steps(1, 4) + raised("KeyboardInterrupt"), (1, "stopped", ["error python-exception"])),
        (REQUEST.format("200 OK"), (0, "running", ["note server-up"])),
        (REQUEST.format("200 OK") + SHUT_DOWN + ENGINE_DEAD, (0, "stopped", ["note server-shut-down"])),
        (REQUEST.format("200 OK") + ENGINE_DEAD + SHUT_DOWN, (1, "died", ["error python-exception"])),
        (REQUEST.format("200 OK") + CANCELLED.format("") + SHUT_DOWN, (1, "stopped", ENDED)),
        ("INFO 03-02 10:00:00 [l.py:8] Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0 tokens/s, "
         "Running: 4 reqs\n", (2, "unknown", ["warning no-ending"])),
    ],
)  # fmt: skip
def test_the_status_follows_the_outcome(report_of, text, wanted):
    assert gist(report_of(text)) == wanted


def test_a_log_that_stops_says_where(report_of):
    (finding,) = report_of(steps(10, 12, LOGGED) + "Capturing graphs\n")["findings"]
    assert finding["summary"].startswith("The log stops at line 4,")
    assert finding["exhibits"][0]["lines"][-1] == "4  Capturing graphs"
    assert "cudaview snap" in finding["fix"]


def test_a_stop_explains_what_follows_it_and_not_what_came_first(report_of):
    lost = raised("ConnectionResetError: [Errno 104] Connection reset by peer") + raised("KeyError: 'x'", line=40)
    assert gist(report_of(steps(1, 4) + TIME_LIMIT + lost)) == (1, "stopped", ENDED)
    assert gist(report_of(steps(1, 4) + raised("KeyError: 'x'") + TIME_LIMIT)) == (
        1,
        "died",
        ["error python-exception"],
    )


def test_a_kill_that_clears_up_is_not_blamed_on_memory(report_of):
    report = report_of("srun: error: a: task 0: Exited with exit code 3\nsrun: error: b: task 1: Killed\n")
    assert [each["summary"] for each in report["findings"]] == ["A process exited with status 3"]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (raised("OSError: no route", "upload") + steps(5, 7), "warning"),
        (raised("OSError: no route", "upload") + steps(5, 6), "error"),
        (raised("OSError: no route") + steps(10, 17, LOGGED), "warning"),
        (raised("OSError: no route") + steps(10, 16, LOGGED), "error"),
        (raised("OSError: no route") + steps(5, 90), "error"),  # its buffer is written as it exits
        (raised("OSError: no route") + steps(5, 1500), "warning"),
        (raised("OSError: no route") + steps(5, 7) + "Training finished\n", "warning"),
        (raised("OSError: no route", "check") + REQUEST.format("400 Bad Request"), "warning"),
        (raised("OSError: no route", "check") + REQUEST.format("500 Internal Server Error"), "error"),
        (raised("ImportError: x", "probe") + "INFO:     Application startup complete.\n", "warning"),
        ("CUDA out of memory. Tried to allocate 2.00 GiB\n" + steps(5, 7), "warning"),
        (raised("RuntimeError: CUDA error: misaligned address", "run") + steps(10, 40, LOGGED), "error"),
    ],
)
def test_an_error_after_which_the_job_went_on_is_a_warning(report_of, text, severity):
    (finding,) = (each for each in report_of(text)["findings"] if each["id"].endswith(("exception", "error", "memory")))
    assert finding["severity"] == severity
    assert ("went on after it" in said(finding)) == (severity == "warning")


def test_what_was_survived_is_never_the_cause(report_of):
    report = report_of(raised("OSError: no route", "upload") + steps(5, 9) + torchrun_failed(-9))
    assert gist(report) == (1, "died", ["error process-ended", "warning python-exception"])


def test_an_error_counts_if_it_comes_again_at_the_end(report_of):
    error = raised("OSError: no route", "upload")
    assert gist(report_of(error + steps(5, 9) + error)) == (1, "died", ["error python-exception"])


def test_folding_never_lowers_a_severity(report_of):
    hit = "========= Program hit cudaErrorMemoryAllocation (error 2) on CUDA API call to cudaMalloc."
    report = report_of(f"{hit}\n========= \nWARNING cudaMalloc: CUDA error: out of memory\n")
    assert gist(report)[::2] == (1, ["error out-of-memory"])


FIRST_RUN = "loading the shards of data\n" + prefixed("[rank0]: ")(raised("OSError: stale shard"))
SECOND_FAILURE = prefixed("[rank0]: ")(raised("KeyError: 'adapter'", line=90))


@pytest.mark.parametrize(
    "text",
    [
        FIRST_RUN + "loading the shards of data\n" + SECOND_FAILURE,
        FIRST_RUN + torchrun_failed(1) + SECOND_FAILURE + torchrun_failed(1, "0302 10:16:00", pid=3190),
        FIRST_RUN
        + torchrun_failed(1)
        + raised("KeyError: 'adapter'", line=90)
        + torchrun_failed(1, "0304 09:00:00", 7),
    ],
    ids=["appended", "restarted", "days later"],
)
def test_the_last_run_leads(report_of, text):
    last, first = report_of(text)["findings"]
    assert (last["severity"], last["attempt"], last["surfaced_at"]["line"]) == ("error", 2, 90)
    assert (first["severity"], first["attempt"], first["surfaced_at"]["line"]) == ("warning", 1, 12)


def test_a_restart_that_finishes_has_status_0(report_of):
    crash = prefixed("[rank0]: ")(raised("RuntimeError: CUDA error: misaligned address"))
    report = report_of(crash + torchrun_failed(1) + steps(1, 9) + "Training finished\n")
    assert gist(report) == (0, "finished", ["warning cuda-error", "note run-finished"])


def test_the_launchers_of_two_nodes_end_one_run(report_of):
    lost = prefixed("[rank9]: ")(raised("RuntimeError: [gloo/pair.cc:5] Connection closed by peer"))
    report = report_of(FIRST_RUN + torchrun_failed(1) + lost + torchrun_failed(1, "0302 10:25:09", 800))
    assert [(each["ranks"], each["waiting_ranks"], each.get("attempt")) for each in report["findings"]] == [
        ([0], [9], None)
    ]


def test_the_file_of_an_earlier_job_only_gets_a_mention(report_of):
    old = "2026-03-01 08:00:00 INFO starting\n" + raised("KeyError: 'x'")
    report = report_of("2026-03-05 08:00:00 INFO Training finished\n", old)
    assert gist(report) == (0, "finished", ["warning python-exception", "note run-finished"])


def test_each_rank_has_its_outcome(report_of):
    text = "".join(f"[rank{rank}]: step 4 loss 1.0\n" for rank in range(3)) + prefixed("[rank1]: ")(
        raised("KeyError: 1")
    )

    def outcomes(text):
        return [process["outcome"] for process in report_of(text)["processes"]]

    assert outcomes(text) == ["unknown", "died", "unknown"]
    assert outcomes(text + "Sending process 7 closing signal SIGTERM\n") == ["stopped", "died", "stopped"]


def test_a_saved_report_keeps_the_outcome(report_of):
    first = report_of(steps(1, 4) + CANCELLED.format(" DUE TO PREEMPTION"))
    again = report_of(**{"report.json": json.dumps(first)})
    keys = ("hosts", "time", "action")
    assert (again["outcome"], *map(again["findings"][0].get, keys)) == ("stopped", *map(first["findings"][0].get, keys))


@pytest.mark.parametrize(("last", "has_stalled"), [(12, True), (59, False)])
def test_a_stall_before_the_time_limit(report_of, last, has_stalled):
    (finding,) = report_of(steps(10, last, LOGGED.replace(" 10:", " 13:")) + TIME_LIMIT)["findings"]
    assert ("no progress for 48 minutes" in said(finding)) == has_stalled
    assert ("More time would not help" in finding["fix"]) == has_stalled


@pytest.mark.parametrize("padding", [0, 40_000])
def test_where_the_loss_stopped_being_finite(report_of, padding):
    text = steps(1, 20 + padding) + steps(21 + padding, 23 + 2 * padding, "step {n} loss nan") + "Training finished\n"
    report = report_of(text)
    assert gist(report) == (1, "finished", ["error loss-not-finite"])
    assert f"nan at step {21 + padding}, on line {21 + padding:,}," in report["findings"][0]["summary"]
    assert f"last finite at step {20 + padding}:" in said(report["findings"][0])


@pytest.mark.parametrize(
    "lines",
    [
        steps(1, 3) + steps(4, 6, "step {n} loss nan") + steps(7, 8),
        steps(1, 8, "step {n} loss 1.0 | val loss nan | tok/s inf"),
        steps(1, 8, "step {n} loss 1.0 | eval_loss: nan"),
    ],
)
def test_a_nan_that_is_not_the_end_of_training(report_of, lines):
    assert report_of(lines + "Training finished\n")["status"] == 0


def test_a_step_of_slurm_is_no_progress(report_of):
    (finding,) = report_of("srun: Force Terminated job step 4518.0\n" + TIME_LIMIT)["findings"]
    assert "progress" not in said(finding)
