import os
import shutil
import subprocess
import sys

import pytest

from cudaview.cli.arguments import parse
from cudaview.cli.main import main
from cudaview.machine.debugger import installed
from cudaview.machine.local import LocalMachine
from tests.rig.toolchain import ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.sh").write_text("#!/usr/bin/env bash\n")
    (tmp_path / "train.py").write_text("import torch\n")
    (tmp_path / "k.cu").write_text("")
    (tmp_path / "notes").write_text("words")
    (tmp_path / "bad.yaml").write_text("colors:\n  acent: red\n")
    shutil.copyfile("/bin/true", tmp_path / "a b")
    os.mkfifo(tmp_path / "pipe")
    return tmp_path


@pytest.mark.parametrize(
    ("argv", "advice"),
    [
        ([], "cudaview demo"),
        (["./absent"], "no such file"),
        (["\x1b[31m"], "^[[31m: no such file"),
        (["."], "cudaview explain ."),
        (["pipe"], "not a regular file"),
        (["k.cu"], "nvcc -g -G"),
        (["notes"], "neither a Linux program nor"),
        (["a b"], "chmod +x 'a b'"),
        (["--gdb", "/no/gdb", "/bin/true"], "--gdb /no/gdb is not a program"),
        (["--frob", "/bin/true"], "--help"),
        (["--source-map", "x", "/bin/true"], "OLD=NEW"),
        (["demo", "nope"], "illegal-address"),
        (["demo", "--theme", "ligth"], "Did you mean `light`"),
        (["demo", "--theme", "bad.yaml"], "bad.yaml:2: unknown role `acent`. Did you mean `accent`?"),
        (["demo"], "needs a terminal"),
    ],
)
def test_bad_input_gets_one_line(folder, capsys, argv, advice):
    assert main(argv) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line


def test_all_after_the_program_is_the_programs():
    options = parse(["--theme", "light", "./app", "--theme", "x", "--", "demo"])
    assert (options.theme, options.target, options.args) == ("light", "./app", ["--theme", "x", "--", "demo"])
    assert parse(["--theme", "light", "demo"]).theme == parse(["demo", "--theme", "light"]).theme == "light"


def test_where_cuda_gdb_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("cudaview.machine.debugger._TOOLKITS", (f"{tmp_path}/cuda-*/bin/cuda-gdb",))
    assert installed(LocalMachine({})) == []
    paths = [tmp_path / name / "bin/cuda-gdb" for name in ("path", "home", "cuda-12.10", "cuda-12.4")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch(0o755)
    machine = LocalMachine({"PATH": f"{tmp_path}/path/bin", "CUDA_HOME": f"{tmp_path}/home"})
    assert installed(machine) == list(map(str, paths))


def test_only_the_tui_imports_textual():
    importers = [path for path in (ROOT / "cudaview").rglob("*.py") if "from textual" in path.read_text()]
    assert {path.relative_to(ROOT / "cudaview").parts[0] for path in importers} == {"tui"}
    script = "import sys, cudaview.cli.main as m\ntry: m.main(['--help'])\nfinally: print(sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "usage: cudaview" in loaded
    assert not [name for name in ("'textual'", "'asyncio'", "'yaml'", "'numpy'") if name in loaded]
