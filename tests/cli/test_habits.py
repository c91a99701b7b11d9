"""gdb's flags, its init file and redirected input, here and over ssh."""

import os
import shlex
import sys

import pytest
import yaml

from cudaview.cli.main import main
from cudaview.guard.commands import lasting_part
from cudaview.model.secrets import secrets_in
from tests.conftest import need
from tests.rig import toolchain
from tests.terminal import Terminal

ECHO = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[99] = "", folder[999];
    scanf("%98s", line);
    printf("read %s, [%s], in %.9s\n", line, getenv("PADDED"), getcwd(folder, sizeof folder));
}
"""


@pytest.fixture
def echo(tmp_path):
    need("gcc")
    (tmp_path / "echo.c").write_text(ECHO)
    (tmp_path / "it's input").write_text("apples\n")
    return toolchain.host_program(tmp_path / "echo.c", "-g", "-w")


@pytest.fixture(params=["here", "ssh", "pipes"])
def route(request, newest_gdb):
    if request.param == "ssh":
        request.getfixturevalue("server")()
        return ["--ssh", "far"]
    if request.param == "pipes":  # with no `script`, the program gets no terminal
        folder = request.getfixturevalue("tmp_path") / "bin"
        folder.mkdir()
        (folder / "script").symlink_to("/bin/false")
        return ["--gdb", newest_gdb, "--via", shlex.join(["env", f"PATH={folder}:{os.environ['PATH']}"])]
    return ["--gdb", newest_gdb]


def test_input_environment_folder_and_commands(route, echo, tmp_path):
    (tmp_path / "first.gdb").write_bytes(b"\xef\xbb\xbf# stops twice\r\nbreak main\r\ncommands\r\nsilent\r\nend\r\n")
    flags = ["--stdin", tmp_path / "it's input", "--env", "PADDED= a b ", "--cwd", "/usr"]
    commands = ["-x", tmp_path / "first.gdb", "-ex", "run", "-ex", "continue"]
    with Terminal(*route, *flags, *commands, "--args", echo) as terminal:
        terminal.see("Exited with status 0", "The program has ended").click("Output").see(
            r"read apples, \[ a b \], in /usr"
        )


@pytest.mark.parametrize("shell", ['"$@" < "it\'s input"', 'echo apples | "$@"'], ids=["file", "pipe"])
def test_redirected_input_is_the_programs_in_every_run(shell, route, echo, tmp_path):
    command = ("sh", "-c", shell, "sh", sys.executable, "-m", "cudaview")
    with Terminal(*route, echo, command=command, cwd=tmp_path, env={"PYTHONPATH": str(toolchain.ROOT)}) as terminal:
        terminal.see("int main").send("r").see("read apples", "Exited")
        terminal.send("r").see(r"(?s)read apples.*read apples")
        assert terminal.quit() == 0


@pytest.mark.parametrize("fresh", [[], ["--fresh"]])
@pytest.mark.parametrize("far", [[], ["--via", "env"]])
def test_only_the_init_file_at_home_is_read(fresh, far, newest_gdb, echo, tmp_path):
    for folder, function in (("home", "getenv"), ("work", "getcwd")):
        (tmp_path / folder).mkdir()
        for name in (".cuda-gdbinit", ".gdbinit"):
            (tmp_path / folder / name).write_text(f"layout src\nbreak {function}\n")
    env = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(toolchain.ROOT)}
    with Terminal("--gdb", newest_gdb, *far, *fresh, "-ex", "b main", echo, cwd=tmp_path / "work", env=env) as terminal:
        terminal.see(r"\d main")
        assert (terminal.shows(r"1 getenv"), terminal.shows(r"\d getcwd")) == (not fresh, False)


def test_a_breakpoint_is_there_the_next_day_unless_fresh(newest_gdb, echo):
    with Terminal("--gdb", newest_gdb, echo) as terminal:
        terminal.see("int main").send("Becho.c:7\r").see("1 echo.c:7")
    with Terminal("--gdb", newest_gdb, "--fresh", "-ex", "b main", echo) as terminal:
        assert not terminal.see("1 main").shows("echo.c:7")
    with Terminal("--gdb", newest_gdb, echo) as terminal:
        assert not terminal.see("1 echo.c:7").shows("2 main")


def test_a_command_that_fails_is_told_of(newest_gdb, echo):
    with Terminal("--gdb", newest_gdb, "-ex", "nonsense", "-ex", "run", echo) as terminal:
        terminal.see("`nonsense` failed", "Undefined command", "Not running")


def test_a_token_stays_out_of_the_log_and_of_a_saved_recipe(newest_gdb, echo, tmp_path):
    recipe = tmp_path / "saved.yaml"
    with Terminal(
        "--gdb", newest_gdb, "-ex", "start", "-ex", "p argv[1]", echo, "--hf-token=hunter22", "${a}"
    ) as terminal:
        terminal.see("Breakpoint 1", "argc +3", "0 main +echo.c:5").click("Console").see("hunter22").send(
            f"S\x15{recipe}\r"
        ).see("Saved")
    (log,) = tmp_path.glob("xdg_state_home/cudaview/logs/*.mi")
    assert "hunter22" not in log.read_text() + recipe.read_text()
    assert yaml.safe_load(recipe.read_text())["target"]["args"] == ["--hf-token=${hf_token}", "$${a}"]
    assert main(["run", "--check", str(recipe), "--set", "hf_token=x"]) == 0


def test_what_counts_as_a_secret():
    words = ["--api-key", "k", "--max-tokens=9", "--tokenizer", "t", "https://me:pw@host/", "--use-auth", "--next"]
    assert secrets_in(words, {"HF_TOKEN": "h", "HOME": "/"}) == {"k": "api_key", "pw": "password", "h": "HF_TOKEN"}


@pytest.mark.parametrize(
    ("command", "lasting"),
    [
        ("set args a=b", True),
        ("set args", True),
        ("set environment A=b", True),
        ("handle SIGUSR1 nostop", True),
        ("set var x = 1", False),
        ("set x = 1", False),
        ("set x[1]+=1", False),
        ("set $pc = 0", False),
        ("set {int}0x10 = 1", False),
        ("set *p = 1", False),
        ("next", False),
    ],
)
def test_only_settings_are_given_to_the_next_debugger(command, lasting):
    assert lasting_part(command) == (command if lasting else "")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--env", "A"], "write NAME=VALUE"),
        (["--cwd", "/nowhere"], "no such folder"),
        (["--stdin", "/nowhere"], "no such file"),
        (["-x", "/nowhere"], "No such file"),
        (["-x", "/bin/true"], "UTF-8 text"),
        (["-ex", "define f"], "opens a block"),
        (["-p", "99999999"], "no process 99999999"),
    ],
)
def test_bad_flags(flags, said, capsys):
    assert main([*flags, "/bin/true"]) == 2 and said in capsys.readouterr().err
