"""`cudaview origin`, on real cuda-gdb and the mock driver."""

import json

import numpy as np
import pytest

from cudaview.cli.main import main
from cudaview.model.target import Program
from tests.conftest import cuda_program
from tests.rig.interpreter.habits import Habits
from tests.values.conftest import at, rewound


@pytest.fixture
def origin(newest_gdb, capsys):
    """Gives the one finding, with all that it says as `text`."""

    def run(kernel, array, program, *options, gdb=newest_gdb, status=1):
        words = ["origin", "--json", "--gdb", gdb, "--kernel", kernel, "--array", array, *map(str, options)]
        assert main([*words, program.path, *program.args]) == status
        out, error = capsys.readouterr()
        if status == 2:
            return error
        (found,) = json.loads(out)["findings"]
        return found | {"text": " ".join([found["summary"], *(claim["text"] for claim in found.get("claims", ()))])}

    return run


def where(found):
    return found["id"], f"rewound.cu:{found['line']}" if "line" in found else None


def test_a_nan_is_followed_into_the_launch_that_made_it(origin, gdb):
    found = origin("total", "out 1", rewound(), gdb=gdb)
    assert where(found) == ("nan-origin", at("scales"))
    assert (found["kernel"], found["launch"], found["block"]) == ("standardise", 2, [2, 0, 0])
    assert f"The inf comes from rsqrt(0) at {at('inverts')}" in found["text"]
    assert "Launch 2 of total loads it from y[1" in found["text"] and "in all 256 bytes" in found["text"]


@pytest.mark.parametrize("host", [(), ("-O3",), ("-O3", "-g")], ids=str)
def test_the_host_may_be_built_in_any_way(origin, host):
    found = origin("total", "out 1", Program(cuda_program("rewound", "-lineinfo", *host)))
    assert where(found) == ("nan-origin", at("scales"))


def test_a_nan_is_followed_over_ssh(origin, server):
    server()
    assert where(origin("total", "out 1", rewound(), "--ssh", "far")) == ("nan-origin", at("scales"))


def test_a_nan_is_followed_into_the_copy_that_brought_it(origin):
    found = origin("total", "out 1", rewound("copy"))
    assert found["summary"] == f"A NaN is copied into x[70] by cudaMemcpy at {at('copies')}"


def test_a_kernel_that_works_in_place_is_rewound_from_its_inputs_and_its_constants(origin):
    found = origin("root", "x 256", rewound("root"))
    assert where(found) == ("nan-origin", at("overwrites")) and found["thread"] == [36, 0, 0]
    assert "-0.25 comes from 0.25 - 0.5" in found["text"]


def test_a_wrong_element_is_set_beside_a_right_one(origin):
    found = origin("neighbours", "y 256", rewound("neighbours"), "--against", "wanted")
    assert where(found) == ("wrong-value", at("masks"))
    assert "y[64] is wrong" in found["text"] and "It is 2, and the reference has 3" in found["text"]


def test_a_rewind_that_the_gpu_does_not_bear_out_blames_no_line(origin, monkeypatch):
    monkeypatch.setenv(*Habits(spoils="FADD").as_environment().popitem())
    found = origin("neighbours", "y 256", rewound("neighbours"), "--against", "wanted")
    assert where(found) == ("wrong-value", None) and "differs from the GPU in 256 of 256 bytes" in found["text"]


def test_a_race_has_both_lines_and_both_threads(origin, tmp_path):
    np.save(tmp_path / "y.npy", np.full(64, 9, "f4"))
    found = origin("reversed", "y 64", rewound("reversed"), "--against", tmp_path / "y.npy")
    assert where(found) == ("race", at("mirrors")) and f"races with a write at {at('fills')}" in found["text"]
    assert "Thread 0 of block 0 reads tile[63], which thread 63 writes" in found["text"]


def test_a_block_that_reads_the_clock_gets_no_claim(origin):
    found = origin("timed", "y 64", rewound("timed"))
    assert where(found) == ("nan-origin", None)
    assert f"stops at {at('reads the clock')}, since the block reads the clock" in found["text"]


def test_a_program_that_differs_on_its_second_run_gets_no_claim(origin, tmp_path):
    found = origin("total", "out 1", rewound("differs", str(tmp_path / "has-run")))
    assert where(found) == ("nan-origin", None) and "did something else when it was run again" in found["text"]


def test_a_crash_on_the_way_is_explained(origin):
    assert where(origin("strays", "y 64", rewound("strays"))) == ("warp-illegal-address", at("faults"))


def test_a_good_array_is_a_note(origin):
    found = origin("neighbours", "y 256", rewound("neighbours"), status=0)
    assert found["summary"] == "y has no NaN and no Inf after 3 launches of neighbours"


@pytest.mark.parametrize(
    ("kernel", "array", "options", "message"),
    [
        ("absent", "y 4", [], "absent was never launched"),
        ("neighbours", "y 4", ["--nth", "9"], "launched only 3 times"),
        ("neighbours", "z 4", [], "`z`"),
        ("neighbours", "y 64", ["--against", "wanted"], "`y` is float[64], but wanted is float[256]"),
    ],
)
def test_a_bad_request_is_refused(origin, kernel, array, options, message):
    assert message in origin(kernel, array, rewound("neighbours"), *options, status=2)


def test_triton_has_its_nan_made_in_a_masked_lane(origin, padded):
    found = origin("padded", "roots 1", padded)
    assert (found["id"], found["file"].rpartition("/")[2]) == ("nan-origin", "kernels.py")
    assert "sqrt(-7.450581e-09)" in found["text"]


def test_a_failed_check_is_told_as_for_any_session(monkeypatch, capsys):
    monkeypatch.setattr("cudaview.guard.preflight.installed", lambda *_: [])
    assert main(["origin", "--kernel", "k", "--array", "y 1", "/bin/true"]) == 2
    assert "no cuda-gdb found" in capsys.readouterr().err
