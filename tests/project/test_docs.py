"""The docs match the code."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

from cudaview import settings
from cudaview.cli import arguments
from cudaview.recipes.loading import Recipe
from cudaview.tui import theme
from tests.conftest import need
from tests.rig import toolchain
from tests.rig.toolchain import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_generated_parts_are_fresh():
    for path, text in runpy.run_path(str(ROOT / "scripts/make-docs"))["pages"]().items():
        assert path.read_text() == text, "run scripts/make-docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\(([^)#:]+)[)#]", text)]
    paths = [ROOT / path for path in re.findall(r"`((?:cudaview|tests|scripts|examples|themes)/[\w./-]*)`", text)]
    assert [path for path in links + paths if not path.exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()


def test_every_command_and_flag_is_listed_as_stable():
    promised = (ROOT / "docs/compatibility.md").read_text()
    flags = {
        flag for make in arguments._SUBCOMMANDS.values() for flag in re.findall(r"--[a-z-]+", make().format_help())
    }
    assert [word for word in (*arguments._SUBCOMMANDS, *flags) if f"`{word}" not in promised] == []


def test_the_yaml_in_the_docs_loads(tmp_path):
    samples = [text for page in PAGES for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    assert len(samples) >= 3
    for text in samples:
        (path := tmp_path / "sample.yaml").write_text(text)
        if "debugger:" in text:
            assert settings.load(path).keys
        else:
            assert theme.load(str(path)).colors if "colors:" in text else Recipe(path).steps


def test_the_worked_bug(newest_gdb, tmp_path):
    need("nvcc", "g++")
    page, source = (ROOT / "docs/tutorial.md").read_text(), (ROOT / "examples/out_of_bounds.cu").read_text()
    (tmp_path / "indices.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", page)[1])

    def cudaview(text, *argv):
        (tmp_path / "out_of_bounds.cu").write_text(text)
        shutil.copy(toolchain.cuda_program(tmp_path / "out_of_bounds.cu"), tmp_path)
        argv = [sys.executable, "-m", "cudaview", "--gdb", newest_gdb, *argv]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)

    shown = re.search(r"(?s)--memory ./out_of_bounds\n(.*?)```", page)[1].split("  ...\n")
    said = cudaview(source, "catch", "--memory", "./out_of_bounds").stdout
    assert all(part in said for part in shown)
    assert "lane 5" in cudaview(source, "run", "indices.yaml").stdout
    assert "i == 37" in source.splitlines()[13]
    assert cudaview(source.replace("i == 37 ? 1 << 29 : i", "i"), "run", "indices.yaml").returncode == 0


def test_the_worked_nan(newest_gdb, tmp_path):
    need("nvcc", "g++")
    page, source = (ROOT / "docs/tutorial.md").read_text(), (toolchain.DEMOS / "standardise.cu").read_text()

    def origin(text):
        (tmp_path / "standardise.cu").write_text(text)
        program = toolchain.cuda_program(tmp_path / "standardise.cu", ("-lineinfo",))
        argv = [
            sys.executable,
            "-m",
            "cudaview",
            "--gdb",
            newest_gdb,
            "origin",
            "--kernel",
            "total",
            "--array",
            "loss 1",
        ]
        return subprocess.run([*argv, program], capture_output=True, text=True).stdout

    said = origin(source)
    assert all(part in said for part in re.search(r"(?s)' ./standardise\n(.*?)```", page)[1].split("  ...\n"))
    assert "loss has no NaN" in origin(source.replace("rsqrtf(variance)", "rsqrtf(variance + 1e-5f)"))
