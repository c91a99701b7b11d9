"""Fixtures that find the real tools, build the programs and dumps, and open sessions."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest

from cudaview.binary.code import Code
from cudaview.binary.cubin import Cubin
from cudaview.binary.elf import Elf
from cudaview.binary.source import InMemory, Mapped
from cudaview.cli.main import main
from cudaview.dump.gpu import GpuDump
from cudaview.dump.sections import Sections
from cudaview.dump.state import DumpState
from cudaview.machine.debugger import Debugger, installed
from cudaview.machine.link import Link
from cudaview.machine.local import LocalMachine
from cudaview.machine.remote import RemoteMachine
from cudaview.machine.sources import KernelFiles
from cudaview.mock import catalogue
from cudaview.model.target import Program
from cudaview.session.session import Session, View
from tests.rig import scenarios, sshd, toolchain

MOCK = Debugger(catalogue.COMMAND, "mocked cuda-gdb")


def _debuggers():
    """Those named by CUDAVIEW_TEST_GDBS, newest first, or else the one that cudaview would find."""
    if listed := os.environ.get("CUDAVIEW_TEST_GDBS"):
        return listed.split(":")
    return installed(LocalMachine())[:1]


GDBS = _debuggers()


def pytest_configure():
    """A shell ignores these for a command in the background, and every program that a test starts would too."""
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@cache
def version_of(gdb):
    banner = subprocess.run([gdb, "--version"], capture_output=True, text=True).stdout
    return re.search(r"\d+\.\d+", banner)[0]


def missing(what):
    """CI installs everything, so there a missing tool is a failure."""
    (pytest.fail if os.environ.get("CUDAVIEW_TEST_NO_SKIPS") else pytest.skip)(f"needs {what}")


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            missing(tool)


def release(version):
    """The cuda-gdb of one release. Those that only show old failures are in CUDAVIEW_TEST_OLD_GDBS."""
    known = [*GDBS, *filter(None, os.environ.get("CUDAVIEW_TEST_OLD_GDBS", "").split(":"))]
    return next((path for path in known if version_of(path) == version), None) or missing(f"cuda-gdb {version}")


def bare(gdb, *commands, shows, args=(), env=None):
    """Runs cuda-gdb with no cudaview, and checks that it says something."""
    argv = [gdb, "-nx", "-batch", *(word for command in commands for word in ("-ex", command)), *args]
    with contextlib.closing(LocalMachine()) as machine:
        path = os.pathsep.join([os.environ["PATH"], *machine.tool_folders])
        no_core = ["/bin/sh", "-c", 'ulimit -c 0; exec "$@"', "sh"]
        said = machine.run([*no_core, *argv], {"PATH": path, "TMPDIR": machine.scratch(), **(env or {})}).output
    assert re.search(shows, said), said
    return said


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    for name in ("NO_COLOR", "CUDAVIEW_THEME"):
        monkeypatch.delenv(name, raising=False)
    yield
    # The screen outlives a bug of ours, but a test must not.
    assert not [log.read_text() for log in tmp_path.glob("xdg_state_home/cudaview/logs/*.bug")]


@pytest.fixture(params=GDBS or [None], ids=lambda path: version_of(path) if path else "none")
def gdb(request):
    """Each real cuda-gdb in turn."""
    return request.param or missing("cuda-gdb")


@pytest.fixture
def newest_gdb():
    return GDBS[0] if GDBS else missing("cuda-gdb")


@pytest.fixture
def real_libcuda():
    """The variables that give a process NVIDIA's own driver library, and hide any GPU from it."""
    folder = os.environ.get("CUDAVIEW_TEST_LIBCUDA") or missing("NVIDIA's libcuda")
    return {"LD_LIBRARY_PATH": folder, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def play(tmp_path, capsys):
    """Runs a recipe, and gives its status with its JSON or its error."""

    def play_one(text, *options):
        (tmp_path / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["run", str(tmp_path / "r.yaml"), "--json", *options])
        out, error = capsys.readouterr()
        return status, json.loads(out) if out else error

    return play_one


def cuda_program(name, *flags):
    need("nvcc", "g++")
    folders = (toolchain.DEMOS, toolchain.KERNELS, toolchain.KERNELS / "live")
    source = next(path for folder in folders if (path := folder / f"{name}.cu").exists())
    return str(toolchain.cuda_program(source, flags or ("-g", "-G")))


def host_program(name, *flags):
    need("g++")
    return str(toolchain.host_program(toolchain.KERNELS / name, *(flags or ["-g"])))


def dump(name):
    """The path of a scenario's dump, and what is true of it."""
    need("nvcc")

    def build(out):
        state, truth = scenarios.SCENARIOS[name](1)
        state.write(out)
        out.with_suffix(".json").write_text(json.dumps(truth))

    rig = sorted([*Path(scenarios.__file__).parent.glob("*.py"), *toolchain.DEMOS.glob("*.cu")])
    path = toolchain.cached(f"{name}.core", [*rig, *sorted(toolchain.KERNELS.glob("*.cu"))], build)
    return str(path), json.loads(path.with_suffix(".json").read_text())


def code_of(cubin):
    """The product's view of one of the rig's cubins."""
    return Code([[Cubin(InMemory(cubin.relocated))]])


def state_of(path):
    """The GpuState of a dump on this machine."""
    return DumpState(GpuDump(Sections(Elf(Mapped(str(path))))))


@pytest.fixture
async def open_session():
    """Opens sessions that fetch every view but the instructions, and closes them afterwards."""
    opened = []

    async def open_one(debugger, target, machine=None, own_reader=False, transcript=None, **options):
        debugger, machine = Debugger((debugger,)) if isinstance(debugger, str) else debugger, machine or LocalMachine()
        if own_reader:
            options["dump"] = GpuDump(Sections(Elf(machine.open(target.path))), files=KernelFiles(machine))
        session = Session(machine, debugger, target, **options)
        await session.show(set(View) - {View.INSTRUCTIONS})
        await session.start(transcript)
        opened.append((session, machine))
        await session.loaded()
        return session

    yield open_one
    for session, machine in opened:
        await session.close()
        machine.close()


@pytest.fixture
def server(newest_gdb, tmp_path, monkeypatch):
    """Starts an ssh server that is reached as `far`."""
    need("ssh", "ssh-keygen", sshd.SSHD)

    def start(**options):
        started = sshd.Server(tmp_path / "ssh", newest_gdb, **options)
        monkeypatch.setenv("PATH", started.path)
        return started

    return start


@pytest.fixture(params=["mock", "ssh", *(GDBS or [None])], ids=lambda p: version_of(p) if p in GDBS else p)
def demo(request, open_session):
    """Opens a demo on the mock, and then with the mock driver on real cuda-gdb: through ssh, and on each release."""

    async def open_demo(kernel, blocks=2):
        if request.param == "mock":
            return await open_session(MOCK, Program(str(toolchain.DEMOS / f"{kernel}.cu"), [str(blocks)]))
        if request.param == "ssh":
            request.getfixturevalue("server")()
            return await open_session(GDBS[0], Program(cuda_program(kernel), [str(blocks)]), RemoteMachine(Link("far")))
        return await open_session(request.param or missing("cuda-gdb"), Program(cuda_program(kernel), [str(blocks)]))

    return open_demo
