"""A report gives away no local file and no secret. Every secret here is made up."""

import json
import os
import sys
from dataclasses import replace

import pytest

import cudaview
from cudaview.machine.local import LocalMachine
from cudaview.model.program import Place
from cudaview.model.secrets import masked
from cudaview.report.excerpts import Excerpts
from tests.capture.test_capture import cudaview as command
from tests.terminal import Terminal

ASSERT = "{}:2: k: block: [0,0,0], thread: [1,0,0] Assertion `loss.isfinite()` failed.\n"


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """Says whether a log makes a report show the local train.py."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("# a private remark\nloss = model(batch).mean()\n")

    def explain(log, **options):
        (tmp_path / "theirs.log").write_text(log)
        report = cudaview.explain("theirs.log", **options)
        assert report.status == 1
        return "private remark" in report.to_markdown()

    return explain


def test_a_name_alone_shows_no_file(shown):
    assert not shown(ASSERT.format("train.py"))


def test_a_whole_path_a_quoted_line_or_a_map_does(shown, tmp_path):
    assert shown(ASSERT.format(tmp_path / "train.py"))
    assert shown(ASSERT.format("train.py"), source_map={".": str(tmp_path)})
    (tmp_path / "train.py").write_text("# a private remark\nassert loss.isfinite()\n")
    assert shown(ASSERT.format("/srv/job/train.py"))


def test_a_whole_path_does_not_if_the_log_quotes_another_line(shown, tmp_path):
    excerpts, place = Excerpts(LocalMachine()), Place(file=str(tmp_path / "train.py"), line=2)
    assert excerpts.excerpt(replace(place, quoted="loss = model(batch).mean()"))
    assert not excerpts.excerpt(replace(place, quoted="optimizer.step(closure)"))


def test_a_link_does_not_lead_to_another_file(shown, tmp_path):
    (tmp_path / "kernel.cu").symlink_to("train.py")
    assert not shown(ASSERT.format(tmp_path / "kernel.cu"))


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("could not reach postgres://trainer:{}@db:5432/runs", "hunter-two"),
        ("401 for {}", "hf_" + "aB3" * 11),
        ("Authorization: Bearer {}", "abc.def-123456"),
        ("WANDB_API_KEY={} python train.py", "0f" * 20),
        ("serve --api-key {} --port 80", "opensesame"),
        ("{{'password': '{}'}}", "correct horse"),
        ("GET /shard?X-Amz-Signature={}&part=2", "9c1d77"),
    ],
)
def test_a_secret_is_masked(form, secret):
    assert masked(form.format(secret)) == form.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "token = tokens[i]",
        "--max-tokens 4096",
        "key=0x7f3900000000",
        "EOS_TOKEN=eos",
        "password = args.password",
        "KeyError: 'token'",
    ],
)
def test_a_models_own_words_stay(text):
    assert masked(text) == text


def test_a_jobs_secrets_reach_no_report(tmp_path):
    code = "import os; raise OSError('postgres://me:hunter-two@db refused ' + os.environ['HF_TOKEN'])"
    _, findings, _ = command(tmp_path, "catch", sys.executable, "-c", code, env=os.environ | {"HF_TOKEN": "Zx9madeup7"})
    later = cudaview.explain(tmp_path / "cudaview-dumps")
    for text in (json.dumps(findings), later.to_markdown(), str(later)):
        assert "db refused" in text and "hunter" not in text and "madeup" not in text


def test_a_saved_recipe_has_no_secret_and_a_trace_is_private(newest_gdb, tmp_path):
    secrets = ["--env", "WANDB_KEY=Zx9madeup7", "/bin/true", "-H", "Authorization: Bearer abc.madeup-123"]
    with Terminal("--gdb", newest_gdb, "--record", "my.trace", *secrets, cwd=tmp_path) as terminal:
        terminal.see("Not running", "cuda-gdb 1").send("r").see("Exited").send("S").see("recipe").send("\r").see(
            "Saved"
        ).quit()
    (recipe,) = tmp_path.glob("*.yaml")
    assert "WANDB_KEY" in recipe.read_text() and "madeup" not in recipe.read_text()
    assert (tmp_path / "my.trace").stat().st_mode & 0o077 == 0
