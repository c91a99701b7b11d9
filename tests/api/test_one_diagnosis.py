"""One moment gets one diagnosis: as a dump local or remote, in a recipe, from Python, through cuda-gdb, and live."""

import json
import os

import pytest

import cudaview
from cudaview.cli.main import main
from cudaview.model.target import Dump
from cudaview.report import keys
from cudaview.report.report import Report
from tests.conftest import cuda_program, dump, release, version_of
from tests.rig import scenarios

SCENARIOS = [name for name in scenarios.SCENARIOS if name not in ("fault-full", "fault-tenth")]  # `fault`, enlarged
WORDS = {"evidence", "inferred", "claims", "exhibits"}  # these tell of allocations, which only a dump lists
ADVICE = {"fix"}  # each face words it in its own way


@pytest.fixture
def as_json(capsys):
    def run(*argv):
        main([*map(str, argv), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def about_the_gpu(report, without=frozenset()):
    """A session also has the findings of its checks, and only `explain` remarks that a dump has no exception."""
    findings = [finding for finding in report["findings"] if finding["severity"] != "note" and "count" in finding]
    located = [finding for finding in findings if finding.keys() & {"kernel", "sm"}]
    return [{key: value for key, value in finding.items() if key not in without} for finding in located]


def recipe(folder, target, steps):
    (path := folder / "recipe.yaml").write_text(json.dumps({"target": target, "steps": steps}))
    return path


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_dump_here_far_away_in_a_recipe_and_from_python(scenario, as_json, server, tmp_path):
    path, _ = dump(scenario)
    server()
    here = as_json("explain", path)
    assert about_the_gpu(here)
    assert as_json("explain", "--ssh", "far", path) == here
    assert cudaview.explain(path).to_dict() == here
    with cudaview.open_dump(path, via="env") as opened:
        assert opened.explain().to_dict() == here

    gdb = release("12.9" if scenario == "fault-exited" else "13.2")  # 13.2 crashes on that one
    for where in ({}, {"ssh": "far"}):
        ran = as_json("run", "--gdb", gdb, recipe(tmp_path, {"core": path, **where}, ["verdict"]))
        assert about_the_gpu(ran, ADVICE) == about_the_gpu(here, ADVICE)
        assert ran["passed"]


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "fault-exited"])
async def test_cuda_gdb_gives_the_same_facts_as_the_reader(scenario, gdb, open_session):
    path, _ = dump(scenario)
    if scenario == "mmu-fault" and version_of(gdb) != "13.2":
        gdb = release("13.2")  # the others have no name for it
    diagnosis = await (await open_session(gdb, Dump(path))).diagnose()
    theirs = json.loads(keys.render(Report(diagnosis.findings, diagnosis.groups)))
    ours = cudaview.explain(path).to_dict()
    assert about_the_gpu(theirs, WORDS) == about_the_gpu(ours, WORDS)
    assert theirs["groups"] == ours["groups"]


@pytest.mark.parametrize("flags", [("-O3", "-lineinfo"), ("-g", "-G")], ids=["O3", "G"])
@pytest.mark.parametrize(
    ("program", "args", "start", "wanted"),
    [
        ("optimised", [], "run", {"line": 3, "lanes": [5], "thread": [37, 0, 0]}),
        ("gather", ["2"], "run", {"line": 3, "lanes": [5], "thread": [101, 0, 0]}),
        ("reduce", ["2"], {"repeat": {"times": 2, "steps": [{"interrupt": "1s"}]}}, {"id": "divergent-barrier"}),
    ],
    ids=["inlined", "called", "hang"],
)
@pytest.mark.parametrize("version", ["13.2", "12.9"])
def test_live_as_in_a_dump_of_that_moment(version, program, args, start, wanted, flags, as_json, tmp_path):
    if program == "reduce":
        start = [{"break": "reduce.cu:5"}, "run", {"delete": "all"}, start]
    target = {"program": cuda_program(program, *flags), "args": args}
    steps = [*(start if isinstance(start, list) else [start]), {"dump": "moment.core"}]
    live = as_json("run", "--gdb", release(version), recipe(tmp_path, target, steps))
    (dumped, *_) = about_the_gpu(as_json("explain", tmp_path / "moment.core"))
    found = [finding for finding in about_the_gpu(live) if finding["key"] == dumped["key"]][-1]
    assert wanted.items() <= found.items()
    assert {key: found[key] for key in found.keys() - WORDS - ADVICE} == {
        key: dumped[key] for key in dumped.keys() - WORDS - ADVICE
    }
    shown = [[exhibit["title"] for exhibit in finding["exhibits"]] for finding in (found, dumped)]
    assert shown[0] == shown[1] and found["exhibits"][0] == dumped["exhibits"][0]


@pytest.mark.parametrize("where", ["here", "far"])
def test_a_live_fault_in_optimised_code_has_its_whole_inline_chain(where, gdb, as_json, server, tmp_path):
    target = {"program": cuda_program("optimised", "-O3", "-lineinfo")}
    if where == "far":
        server()
        target["ssh"] = "far"
    # cuda-gdb itself says line 8, and recipes were written against that.
    steps = ["run", {"expect": {"line": "inlined.cu:3"}}, {"expect": {"line": "inlined.cu:8"}}]
    report = as_json("run", "--gdb", gdb, recipe(tmp_path, target, steps))
    (fault,) = about_the_gpu(report)
    assert (os.path.basename(fault["file"]), fault["line"], fault["lanes"]) == ("inlined.cu", 3, [5])
    assert [place["line"] for place in fault["inlined_at"]] == [8, 14]
    assert (fault["kernel"], report["passed"]) == ("scale(float const*, int const*, float*)", True)
