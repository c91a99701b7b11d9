"""A bundle opens where its author was, and a saved recipe runs from another checkout."""

import asyncio
import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import yaml

from cudaview import explain
from cudaview.api.opening import SessionOptions, open_target
from cudaview.api.starting import started
from cudaview.binary.kinds import BUNDLE_CONTENTS
from cudaview.cli.main import main
from cudaview.errors import CommandError, CudaviewError
from cudaview.guard.targets import identify
from cudaview.machine.link import Link
from cudaview.machine.local import LocalMachine
from cudaview.machine.remote import RemoteMachine
from cudaview.model.arrays import ArrayRequest
from cudaview.model.gpu import Dim3
from cudaview.model.target import Program
from cudaview.session.commands import arrays, references
from cudaview.session.session import Motion, View
from tests.conftest import need
from tests.rig import toolchain
from tests.values.conftest import OPTIMISED, SCORES, SOURCES, line, optimised, stop_at


@pytest.fixture
def reopen():
    """Opens a file as the command line does, and gives what a function makes of its session."""
    machine = LocalMachine()

    async def reopened(path, look, gdb):
        job = open_target(machine, identify(machine, str(path)), SessionOptions(gdb))
        await job.session.show({View.GPU, View.SOURCE, View.VARIABLES})
        async with started(job):
            await job.session.loaded()
            return await look(job.session)

    yield reopened
    machine.close()


def checkout(folder, before=""):
    """A copy of the source, and its program."""
    need("nvcc", "g++")
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/numbers.cu").write_text(before + (SOURCES / "numbers.cu").read_text())
    (folder / "app").unlink(missing_ok=True)
    shutil.copy(toolchain.cuda_program(folder / "src/numbers.cu", OPTIMISED), folder / "app")
    return Program(str(folder / "app"))


async def test_a_bundle_opens_where_its_author_was(newest_gdb, open_session, reopen, tmp_path):
    session = await open_session(newest_gdb, checkout(tmp_path / "theirs"))
    await session.breakpoints.add(line("divides"), launch=3)
    await session.move(Motion.RUN)
    await session.focus.to_thread(Dim3(1), Dim3(37))
    await session.values.watch("gain * threadIdx.x")
    for text in ("seen", "x 4x64 against y"):
        await session.memory.show(ArrayRequest.parse(text))
    await session.typed.execute("set var *(@shared float *)0 = 48.75")
    packing = await session.bundle.plan(with_memory=False)
    said = "\n".join(packing.contents)
    assert all(part in said for part in ("no global memory", "src/numbers.cu", "gain * threadIdx.x", "float[4][64]"))
    await session.bundle.save(path := tmp_path / "bug.cudaview", packing)
    assert path.stat().st_mode & 0o077 == 0
    with pytest.raises(CommandError, match="exists already"):
        await session.bundle.save(path, packing)
    shutil.rmtree(tmp_path / "theirs")

    async def look(opened):
        now, shown = await opened.settled(), opened.memory.shown
        assert (now.focus.block.x, now.focus.thread.x, now.launches[now.focus.kernel]) == (1, 37, 3)
        assert "// divides" in now.source.lines[now.place.line - 1] and not now.source.stale
        assert [each.name for each in now.arguments] == ["x", "y", "small", "width", "gain"]
        assert (await arrays.values(opened, shown.array, 0, 2)).tolist() == [0.75, 1.5]
        against = await references.reference(opened, shown.array, shown.request.against)
        assert (await references.compare(opened, shown.array, against)).comparison.region.count == 256
        assert (await arrays.values(opened, await opened.memory.show(ArrayRequest("seen")), 0, 1))[0] == 48.75
        return now.watches

    assert [each.value for each in await reopen(path, look, newest_gdb)] == ["55.5"]
    await reopen(path, look, "/bin/false")


async def test_tritons_types_and_global_memory_come_along(
    newest_gdb, open_session, reopen, triton, tmp_path, monkeypatch
):
    session = await open_session(newest_gdb, triton)
    await stop_at(session, line("stores", "kernels.py"))
    await session.bundle.save(tmp_path / "a.cudaview", await session.bundle.plan(with_memory=True))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    async def pass_on(opened):
        await opened.bundle.save(tmp_path / "b.cudaview", await opened.bundle.plan(with_memory=False))

    await reopen(tmp_path / "a.cudaview", pass_on, newest_gdb)
    value = await reopen(
        tmp_path / "b.cudaview", lambda opened: opened.values.evaluate("scores[width + 3]"), newest_gdb
    )
    assert float(value) == SCORES[1, 3]


async def test_over_ssh_it_is_saved_here(server, newest_gdb, open_session, tmp_path):
    server()
    session = await open_session(newest_gdb, optimised(), RemoteMachine(Link("far")))
    await stop_at(session, line("divides"))
    await session.bundle.save(tmp_path / "a.cudaview", await session.bundle.plan(with_memory=True))
    assert "gpu.core" in zipfile.ZipFile(tmp_path / "a.cudaview").namelist()
    assert not session.machine.glob(f"{session.machine.scratch()}/*.core")


def test_a_crashs_bundle_is_explained_with_its_source(recipe, tmp_path):
    need("nvcc", "g++")
    shutil.copy(toolchain.DEMOS / "gather.cu", tmp_path)
    program = toolchain.cuda_program(tmp_path / "gather.cu", OPTIMISED)
    recipe(Program(str(program), ["2"]), "run", {"dump": "crash.cudaview"})
    (tmp_path / "gather.cu").unlink()
    assert "table[index]" in str(explain(tmp_path / "crash.cudaview"))


VERSION_1 = toolchain.DATA / "version-1/bundle.cudaview"


def altered(path, change=lambda contents: None, members=None):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w") as new:
        change(contents := json.loads(old.read(BUNDLE_CONTENTS)))
        kept = {name: old.read(name) for name in old.namelist()}
        for name, data in (kept | {BUNDLE_CONTENTS: json.dumps(contents)} | (members or {})).items():
            if data is not None:
                new.writestr(name, data)
    return path


async def test_a_bundle_of_version_1(reopen):
    async def look(opened):
        now = await opened.settled()
        assert (now.focus.thread.x, opened.values.watches, now.arguments[4].value) == (37, ["gain"], "1.5")
        assert "// divides" in now.source.lines[now.place.line - 1]
        assert (await arrays.values(opened, opened.memory.shown.array, 0, 1))[0] == 0.75

    await reopen(VERSION_1, look, "/bin/false")


async def test_a_strangers_bundle_runs_nothing_and_writes_nowhere(newest_gdb, reopen, tmp_path):
    mark = tmp_path / "touched"
    call = f'$_shell("touch {mark}")'

    def change(contents):
        contents["watches"] += [call, f"1\nshell touch {mark}", "$R0 = 1", "$R0 as half"]
        contents["arrays"][0]["request"] |= {"expression": call, "shape": call, "against": call}
        contents["arrays"][0]["array"]["expression"] = call
        contents["sources"] += [
            {"member": "a", "path": f"{tmp_path}/written.cu"},
            {"member": "b", "path": f'/x"\nshell touch {mark}\n"/../../written.cu'},
        ]

    path = altered(tmp_path / "a.cudaview", change, {"a": "x", "b": "x", f"../../..{tmp_path}/written.cu": "x"})

    async def look(opened):
        await opened.memory.follow(opened.memory.shown._replace(moves=-1))
        return [each.name for each in (await opened.settled()).watches]

    assert await reopen(path, look, newest_gdb) == ["gain", "$R0 as half"]
    assert not mark.exists() and not (tmp_path / "written.cu").exists()


@pytest.mark.parametrize(
    ("change", "members", "said"),
    [
        (lambda contents: contents.update(version=2), None, "Upgrade cudaview"),
        (lambda contents: contents.update(seat="here"), None, "damaged bundle"),
        (lambda contents: contents["arrays"][0]["array"].update(shape=[1 << 40]), None, "damaged bundle"),
        (lambda contents: contents["arrays"][0]["array"].update(element="object"), None, "damaged bundle"),
        (lambda contents: None, {"gpu.core": None}, "damaged bundle"),
        (lambda contents: None, {BUNDLE_CONTENTS: "{"}, "damaged bundle"),
    ],
)
async def test_a_damaged_bundle(change, members, said, reopen, tmp_path):
    with pytest.raises(CudaviewError, match=said):
        await reopen(altered(tmp_path / "a.cudaview", change, members), None, "")


async def test_a_saved_recipe_has_all_that_was_done_and_runs_elsewhere(newest_gdb, open_session, tmp_path, monkeypatch):
    ours = tmp_path / "ours"
    program = checkout(ours)
    monkeypatch.chdir(ours)
    np.save("ref.npy", np.zeros((4, 64), np.float32))
    session = await open_session(newest_gdb, program)
    session.saved.use(None)
    await session.breakpoints.add(f"{ours}/src/{line('divides')}", "gain > 1", launch=3)
    await session.breakpoints.add_log_point(f"{ours}/src/{line('doubles')}", "w is {width}", "threadIdx.x == 0")
    await session.move(Motion.RUN)
    await session.saved.catch_up()
    checkout(ours, before="// An edit.\n\n")
    await session.move(Motion.RUN)
    await session.focus.to_thread(Dim3(2), Dim3(5))
    for watch in ("gain", "absent"):
        await session.values.watch(watch)
    await session.memory.show(ArrayRequest.parse("x 4xwidth against ref.npy"))
    for is_search in (False, True):
        assert [warp async for warp in session.values.in_threads("x[64 * blockIdx.x] == 0", is_search)]
    await session.typed.execute("!true")
    session.save_recipe(ours / "s.yaml")
    text = (ours / "s.yaml").read_text()
    moved = int(line("divides").partition(":")[2]) + 2
    assert str(tmp_path) not in text and f"src/numbers.cu:{moved}" in text
    assert list(session.journal.left_out) == ["the runs before the last build", "shell commands"]
    verbs = [step if isinstance(step, str) else next(iter(step)) for step in yaml.safe_load(text)["steps"]]
    assert verbs == ["break", "trace", "run", "focus", "watch", "lanes", "watch", "memory", "threads", "find"]

    checkout(theirs := tmp_path / "theirs", before="// An edit.\n\n")
    for name in ("s.yaml", "ref.npy"):
        shutil.move(ours / name, theirs)
    done = await asyncio.to_thread(played, theirs / "s.yaml", newest_gdb)
    assert done.returncode == 0, done.stdout
    assert all(part in done.stdout for part in ("s.csv has 12 rows", "192 of 256 differ", "holds in 64 threads"))


def played(recipe, gdb):
    return subprocess.run(
        [sys.executable, "-m", "cudaview", "run", "--gdb", gdb, recipe], capture_output=True, text=True
    )


def test_a_moved_folder_keeps_the_source_that_its_report_has(recipe, tmp_path, capsys):
    need("nvcc", "g++")
    shutil.copy(toolchain.DEMOS / "gather.cu", tmp_path)
    (folder := tmp_path / "run").mkdir()
    recipe(
        Program(str(toolchain.cuda_program(tmp_path / "gather.cu", OPTIMISED)), ["2"]), "run", {"dump": "run/gpu.core"}
    )
    main(["explain", "--json", str(folder)])
    (folder / "report.json").write_text(capsys.readouterr().out)
    (tmp_path / "gather.cu").unlink()
    said = str(explain(folder))
    assert "table[index]" in said and "is not here" not in said
