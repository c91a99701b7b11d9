"""The settings file."""

import re
import shutil

import pytest

from cudaview import settings
from cudaview.cli.main import main
from cudaview.errors import CudaviewError
from cudaview.tui.own_keys import own_keys
from tests.conftest import host_program
from tests.rig import toolchain
from tests.rig.toolchain import ROOT
from tests.terminal import Terminal

VERSION_1 = toolchain.DATA / "version-1/settings.yaml"
F5 = "\x1b[15~"


@pytest.fixture
def own_file():
    settings.settings_path().parent.mkdir(parents=True)
    return settings.settings_path()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_of_version_1(own_file, encoding):
    own_file.write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    read = settings.load()
    assert own_keys(read) == {"run": ["f5"], "next": ["f10", "ctrl+n"], "toggle-breakpoint": ["#"], "help": ["r"]}
    debuggers = [read.debugger_for(*where) for where in (("", ""), ("me@gpu7", ""), ("other", ""), ("", "docker"))]
    assert (read.theme, debuggers) == ("light", ["/opt/cuda-13/bin/cuda-gdb", "/usr/local/cuda/bin/cuda-gdb", "", ""])


def test_the_screen_takes_its_theme_and_keys_from_there(own_file):
    shutil.copy(VERSION_1, own_file)
    with Terminal("demo") as terminal:
        terminal.see("F5 run", "# break", "r help", "None. Press # on a line").send("r").see(
            "F10, Ctrl-N, n +Next line"
        )
        terminal.escape().send(F5).see("Warp Illegal").send("T").see("Theme: colorblind")
    with Terminal("--theme", "colorblind", "demo") as terminal:
        terminal.see("int main").send("T").see("Theme: dark")


def test_the_debugger_comes_from_there_unless_a_flag_names_one(own_file, newest_gdb, capsys):
    own_file.write_text("debugger: /nowhere/cuda-gdb")
    assert main(["doctor", host_program("talker.c")]) != 0
    assert "/nowhere/cuda-gdb" in "".join(capsys.readouterr())
    main(["--gdb", newest_gdb, "doctor", host_program("talker.c")])
    assert "/nowhere" not in "".join(capsys.readouterr())


def test_a_recipe_ignores_it(own_file, newest_gdb, tmp_path):
    own_file.write_text("not: [valid")
    (tmp_path / "recipe.yaml").write_text(f"target: {{program: {host_program('talker.c')}}}\nsteps:\n  - break: main\n")
    assert main(["--gdb", newest_gdb, "run", str(tmp_path / "recipe.yaml")]) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2", ":1: this cudaview reads settings of version 1"),
        ("- theme", "one setting on each line"),
        ("theme: dark\nthem: light", ":2: unknown setting `them`. Did you mean `theme`"),
        ("debugger: [a, b]", "takes one name or path"),
        ("keys: f5", "such as `continue: f5`"),
        ("keys:\n  contine: f5", ":2: no action has the id `contine`. Did you mean `continue`"),
        ("keys:\n  run: #", "Put quotes round a sign"),
        ("keys:\n  run: hyper+x", "is no key"),
        ("keys:\n  run: ctrl+m", "as Enter"),
        ("keys:\n  quit: q", "could not be typed"),
        ("keys:\n  run: f5\n  continue: F5", ":3: `F5` is the key of `run` already"),
    ],
)
def test_a_mistake_is_named_with_its_line(own_file, text, message):
    own_file.write_text(text)
    with pytest.raises(CudaviewError, match=message):
        own_keys(settings.load())


def test_an_empty_file_changes_nothing(own_file):
    own_file.write_text("# nothing yet\n")
    assert (settings.load().theme, own_keys(settings.load())) == ("", {})


def test_no_pane_or_message_spells_out_a_key_that_can_be_rebound():
    spelt = re.compile(r"""["'][^"'\n]*\b[Pp]ress [^{\s][ ,.]""")
    assert [path.name for path in (ROOT / "cudaview/tui").rglob("*.py") if spelt.search(path.read_text())] == []
