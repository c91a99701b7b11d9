"""Moving through a rewind, in recipes on real cuda-gdb."""

import csv
import json
import subprocess

import pytest

import cudaview
from cudaview.emulator import captured, recording
from tests.rig.interpreter.habits import Habits
from tests.values.conftest import at, line, rewound

IN_BAD_BLOCK = ({"break": {"at": at("scales"), "launch": 2, "if": "blockIdx.x == 2"}}, "run", {"delete": "all"})


def passed(outcome):
    status, steps = outcome
    assert status == 0, json.dumps([step for step in steps if step["status"] != "passed"] or steps)
    return {step["verb"]: step for step in steps}


def test_a_block_is_rewound_and_stepped_both_ways(recipe, gdb):
    steps = passed(
        recipe(
            rewound(),
            *IN_BAD_BLOCK,
            "rewind",
            {"expect": {"line": at("scales")}},
            {"back": {"by": "continue"}},
            {"expect": {"stop": "edge"}},
            {"until": at("shares")},
            {"expect": {"line": at("shares")}},
            {"break": at("inverts")},
            "continue",
            {"expect": {"expr": "sums[1]", "equals": 128}},
            {"back": {"by": "stepi"}},
            "stepi",
            {"expect": {"line": at("inverts")}},
            {"delete": "all"},
            "continue",
            {"expect": {"stop": "edge", "all_lanes": "isnan(y[128 + threadIdx.x])"}},
            {"rewind": False},
            {"expect": {"stop": "breakpoint", "that": "y[128] == y[128]"}},
            gdb=gdb,
        )
    )
    assert steps["until"]["value"]["block"] == [2, 0, 0]


def test_a_rewind_says_how_it_was_checked(recipe, monkeypatch):
    assert passed(recipe(rewound(), *IN_BAD_BLOCK, "rewind"))["rewind"]["value"]["check"] == "equal"
    monkeypatch.setenv(*Habits(spoils="FADD").as_environment().popitem())
    step = passed(recipe(rewound(), *IN_BAD_BLOCK, "rewind"))["rewind"]
    assert step["value"]["check"] == "different" and "differs from the GPU" in " ".join(step["log"])


def test_a_watchpoint_goes_back_to_the_last_write(recipe):
    _, steps = outcome = recipe(
        rewound(), *IN_BAD_BLOCK, "rewind", {"watchpoint": "sums[1]"}, {"back": {"by": "continue"}},
        {"expect": {"expr": "sums[1]", "equals": 0}}, "stepi", {"expect": {"expr": "sums[1]", "equals": 128}},
    )  # fmt: skip
    stop = passed(outcome)["back"]["value"]
    assert (stop["stop"], stop["thread"], f"rewound.cu:{stop['line']}") == ("watchpoint", [32, 0, 0], at("shares")), (
        steps
    )


def test_the_tree_of_a_value_goes_through_shared_memory_and_shuffles(recipe):
    steps = passed(recipe(rewound(), *IN_BAD_BLOCK, "rewind", "continue", {"origin": "y[130]"}))
    rows = steps["origin"]["value"]
    assert (rows[0]["value"], f"rewound.cu:{rows[0]['line']}") == ("nan", at("scales"))
    assert [row["depth"] for row in rows if row["value"] == "inf"] == [1]
    assert any("through squares[" in row["how"] for row in rows) and any(row["how"] == "x[130]" for row in rows)


def test_a_log_point_gives_every_thread_at_once(recipe, tmp_path):
    trace = {"at": at("scales"), "print": ["x[128 + threadIdx.x]"], "if": "threadIdx.x >= 60", "save": "x.csv"}
    passed(recipe(rewound(), *IN_BAD_BLOCK, "rewind", {"trace": trace}))
    assert [row[-1] for row in csv.reader((tmp_path / "x.csv").open())] == ["x[128 + threadIdx.x]", *"4444"]


def test_a_block_that_overwrites_its_input_is_run_again(recipe):
    steps = passed(
        recipe(
            rewound("root"),
            {"break": {"at": at("overwrites"), "launch": 2}},
            "run",
            {"rewind": {"block": [1, 0, 0]}},
            {"back": {"by": "continue"}},
            {"expect": {"expr": "x[100]", "equals": 0.25}},
        )
    )
    assert "The GPU stored the same values" in " ".join(steps["rewind"]["log"])


def test_a_crash_is_rewound_from_the_program_and_from_its_dump(recipe, play, tmp_path, newest_gdb):
    steps = ["rewind", {"expect": {"exception": "warp-illegal-address"}}, "back", {"expect": {"stop": "step"}}]
    done = passed(recipe(rewound("strays"), "run", {"dump": {"file": "a.core", "memory": True}}, *steps))
    assert (done["rewind"]["value"]["thread"], done["rewind"]["value"]["check"]) == ([37, 0, 0], "equal")
    status, report = play(json.dumps({"target": {"core": "a.core"}, "steps": steps}), "--gdb", newest_gdb)
    assert passed((status, report["steps"]))["rewind"]["value"]["check"] == "equal"


def test_a_dump_with_no_memory_is_refused(recipe, play, newest_gdb):
    passed(recipe(rewound(), *IN_BAD_BLOCK, {"dump": "a.core"}))
    _, report = play(json.dumps({"target": {"core": "a.core"}, "steps": ["rewind"]}), "--gdb", newest_gdb)
    assert "needs global memory" in report["steps"][0]["error"]


def test_a_saved_rewind_opens_with_no_debugger(recipe, play):
    passed(recipe(rewound(), *IN_BAD_BLOCK, "rewind", "back", {"dump": "r.cudaview"}))
    steps = ["continue", {"origin": "y[130]"}]
    status, report = play(json.dumps({"target": {"core": "r.cudaview"}, "steps": steps}), "--gdb", "/no/cuda-gdb")
    assert passed((status, report["steps"]))["origin"]["value"][0]["value"] == "nan"


def test_origin_is_a_verb_that_leaves_the_rewind_open(recipe):
    steps = [
        {"origin": {"kernel": "total", "array": "out 1"}},
        {"expect": {"finding": "nan-origin", "line": at("scales")}},
    ]
    assert passed(recipe(rewound(), *steps, "back"))["origin"]["value"] == ["nan-origin"]


def test_a_race_is_found_though_the_gpu_did_not_show_it(recipe, tmp_path):
    steps = ["run", "rewind", {"expect": {"finding": "race"}}, {"dump": "r.cudaview"}]
    passed(recipe(rewound("reversed"), {"break": "reversed"}, *steps))
    assert cudaview.explain(tmp_path / "r.cudaview").findings[0].id == "race"


@pytest.mark.parametrize(
    ("kernel", "limit", "why"),
    [
        ("queued", None, "the block depends on other blocks"),
        ("timed", None, "the block reads the clock"),
        ("neighbours", (captured, "MOST_MEMORY", 1), "the block has touched as much memory as a rewind may"),
        ("endless", (recording, "MOST_INSTRUCTIONS", 50_000), "the block has run for as long as a rewind may"),
    ],
)
def test_a_block_that_cannot_be_run_to_its_end_stops_with_what_it_has(recipe, monkeypatch, kernel, limit, why):
    if limit:
        monkeypatch.setattr(*limit)
    steps = passed(recipe(rewound(kernel), {"break": kernel}, "run", {"delete": "all"}, "rewind", "continue", "back"))
    assert why in " ".join(steps["rewind"]["log"]) and steps["continue"]["value"]["stop"] == "edge"


def test_triton_is_rewound(recipe, triton):
    place = line("stores", "kernels.py")
    steps = [{"break": place}, "run", "rewind", "back", {"lanes": "scores[threadIdx.x]"}, "next", "accesses"]
    done = passed(recipe(triton, *steps))
    assert done["rewind"]["value"]["check"] == "equal" and done["lanes"]["value"]["scores[threadIdx.x]"]["8"] == "1"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["rewind"], "Stop in a kernel first"),
        ([*IN_BAD_BLOCK, "back"], "That needs a rewind"),
        ([*IN_BAD_BLOCK, {"rewind": {"block": [4, 0, 0]}}], "There is no block (4,0,0)"),
        ([*IN_BAD_BLOCK, "rewind", {"print": "y[0] = 1"}], "cannot be changed"),
        ([*IN_BAD_BLOCK, "rewind", {"print": "mean"}], "no locals"),
        ([*IN_BAD_BLOCK, "rewind", {"gdb": "info frame"}], "A rewind has no cuda-gdb"),
        ([*IN_BAD_BLOCK, "rewind", {"break": "total"}], "never runs total"),
    ],
)
def test_what_a_rewind_cannot_do_is_refused(recipe, steps, message):
    assert message in recipe(rewound(), *steps)[1][-1]["error"]


def test_an_attached_process_is_never_run_again(play, newest_gdb):
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            steps = [{"origin": {"kernel": "k", "array": "y 1"}}]
            _, report = play(json.dumps({"target": {"attach": process.pid}, "steps": steps}), "--gdb", newest_gdb)
            assert "did not start this one" in report["steps"][0]["error"] and process.poll() is None
        finally:
            process.kill()
