"""What the first release stored still opens, and what it reported is still reported."""

import json

import pytest

import cudaview
from cudaview.cli.main import main
from cudaview.trace.timeline import Timeline
from cudaview.tui import theme
from tests.rig.toolchain import DATA

VERSION_1 = DATA / "version-1"
WORDING = {"summary", "fix", "evidence", "inferred", "exhibits", "log", "actual", "seconds"}  # may change


def kept(old, new, key=""):
    """`new`, with only the keys that `old` has."""
    if key in WORDING:
        return old if type(new) is type(old) else new
    if isinstance(old, dict):
        return {name: kept(old[name], new[name], name) for name in old}
    if isinstance(old, list):
        return [kept(*pair) for pair in zip(old, new, strict=True)]
    if key in ("file", "function", "kernel") and (new.endswith(f"/{old}") or new.startswith(f"{old}(")):
        return old  # a live session now gives the whole path and the whole name, as a dump always did
    return new


def test_a_recipe_of_version_1_gives_the_report_of_version_1(capsys):
    assert main(["run", "--json", str(VERSION_1 / "recipe.yaml")]) == 0
    old = json.loads((VERSION_1 / "report.json").read_text())
    assert kept(old, json.loads(capsys.readouterr().out)) == old


def test_a_theme_of_version_1():
    assert theme.load(str(VERSION_1 / "theme.yaml")).colors.keys() == theme.load("dark").colors.keys()


def test_a_trace_of_version_1():
    timeline = Timeline.load(VERSION_1 / "session.trace")
    assert timeline.steps and timeline.findings and not timeline.skipped


def test_a_rewind_in_a_bundle_of_version_1(play):
    steps = [{"expect": {"finding": "nan-origin", "line": 24}}, "next", {"expect": {"that": "isnan(y[368])"}}, "back"]
    assert play(json.dumps({"target": {"core": str(VERSION_1 / "rewind.cudaview")}, "steps": steps}))[0] == 0


@pytest.mark.parametrize("name", ["bundle.cudaview", "rewind.cudaview"])
def test_explain_and_doctor_take_any_bundle(name, capsys):
    main(["doctor", "--json", str(VERSION_1 / name)])
    assert not [each for each in json.loads(capsys.readouterr().out)["findings"] if each["id"].startswith("dump-")]
    report = cudaview.explain(VERSION_1 / name)
    assert not report.unread and ("nan-origin" in [each.id for each in report.findings]) == (name == "rewind.cudaview")
