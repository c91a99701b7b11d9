"""Paths on another machine, through a real OpenSSH server. Its HOME is not the folder that a login starts in."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from cudaview.cli.main import main
from cudaview.guard.targets import identify
from cudaview.machine.debugger import installed
from cudaview.machine.link import Link
from cudaview.machine.remote import RemoteMachine
from cudaview.model.target import Dump, Program
from tests.conftest import dump, host_program
from tests.rig import toolchain
from tests.terminal import Terminal

TALKER = toolchain.ROOT / "tests/programs/talker.c"


@pytest.fixture
def home(server):
    home = server().home
    shutil.copy(host_program("talker.c"), home / "sim")
    return home


def suggestion(capsys, *argv):
    assert main(list(argv)) == 2
    return capsys.readouterr().err.rpartition(": ")[2]


def typed(command):
    """Runs a command as the user would, in a shell whose HOME is not the remote machine's."""
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_program_in_the_far_home_starts(home):
    (home / "moved").mkdir()
    (home / "moved/talker.c").write_text(TALKER.read_text().replace("int main", "int /* moved */ main"))
    with Terminal("--ssh", "far", f"--source-map={TALKER.parent}=~/moved", "~/sim", "quiet") as terminal:
        terminal.see("far:sim", r"/\* moved \*/ main").send("br").see("Breakpoint 1 at talker.c").send("c").see(
            "Exited"
        )
        assert terminal.quit() == 0


def test_every_kind_of_path_understands_a_tilde(home, newest_gdb):
    shutil.copy(dump("fault")[0], home / "gpu core")
    (home / "host").touch()
    (home / "gdb").symlink_to(newest_gdb)
    with contextlib.closing(RemoteMachine(Link("far"))) as far:
        assert identify(far, "~/sim") == Program(f"{home}/sim", ())
        assert identify(far, "~/gpu core", (), "~/host", "~//sim") == Dump(
            f"{home}/gpu core", f"{home}/host", f"{home}/sim"
        )
        assert installed(far, "~/gdb") == [f"{home}/gdb"]
        assert os.path.samefile(far.absolute("~"), home) and far.stat("~").kind == "folder"
        assert [far.absolute(path).endswith("/~/sim") for path in ("./~/sim", "a/~/sim")] == [True, True]
        assert far.stat("~sim") is None


def test_a_recipe_understands_a_tilde(home, tmp_path, capsys):
    (recipe := tmp_path / "recipe.yaml").write_text(
        "version: 1\n"
        "target: {ssh: far, program: ~/sim, args: [quiet], cwd: '~'}\n"
        "steps: [{break: main}, run, {gdb: info proc cwd}]\n"
    )
    assert main(["run", str(recipe), "--json"]) == 0
    assert f"cwd = '{home}'" in str(json.loads(capsys.readouterr().out)["steps"][-1]["log"][-1])


@pytest.mark.parametrize("route", [["--ssh", "far"], ["--ssh", "far", "--via", "env 'A=b c'"]], ids=["ssh", "via"])
@pytest.mark.parametrize("name", ["late", "it's $late"])
def test_suggested_commands_work_as_typed(home, capsys, route, name):
    look = suggestion(capsys, *route, f"~/{name}")
    shutil.copyfile(home / "sim", home / name)
    assert f"{home}/{name}\n" in typed(look).stdout
    assert typed(suggestion(capsys, *route, f"~/{name}")).returncode == 0
    assert os.access(home / name, os.X_OK)


def test_a_suggested_cudaview_goes_to_the_same_machine(home, capsys):
    assert suggestion(capsys, "--ssh", "far", str(home)) == f"cudaview --ssh far explain {home}\n"
    assert suggestion(capsys, "--ssh", "far", "attach", "99999999") == "cudaview --ssh far attach\n"
