"""Finds the ranks of a job among the processes of a machine, and leaves out launchers, shells and helpers."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.machine.processes import RANK_VARIABLES, rank_in, variables_in, world_in
from cudaview.model.hosts import Part
from cudaview.model.launchers import is_python, starts_workers
from cudaview.text import ranges

_PATIENCE = 3  # seconds; reading about a process waits for as long as the kernel holds its memory
_AT_ONCE = 16
_STAT = re.compile(r"(?m)^(\d+) \((.*)\) (\S) (\d+) ")
_CUDA, _FRAMEWORKS = r"/libcuda\.so", r"/lib(torch|mpi|jax|tensorflow)"
_WRAPPERS = re.compile(
    r"(ba|da|z|k|c|tc)?sh|timeout|time|tee|uv|sudo|srun|slurmstepd|mpi(run|exec).*|hydra_pmi_proxy|orted|prte\w*"
    r"|(cuda-)?gdb.*"
)
# Data loaders and compilers inherit a rank's variables. So do `catch` and the processes that it keeps beside its job.
_HELPER_NAMES = re.compile(r"pt_data_worker|torch_shm_manag\w*")
_HELPER_COMMANDS = re.compile(
    r"resource_tracker import|compile_worker|_signal\.sigtimedwait|- copy-stderr|cudaview (.* )?(catch|snap)\b"
)
_NO_WORKERS = re.compile(r"resource_tracker import|_signal\.sigtimedwait|- copy-std|cudaview (.* )?(catch|snap)\b")
_ONLY_LAUNCH = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed", "accelerate")
_LOCAL_SIZES = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_JOB_VARIABLES = ("SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE")


class Rank(NamedTuple):
    pid: int
    rank: int | None  # None if its variables give none, or the same as those of another
    command: str
    env: Mapping[str, str]  # empty if it may not be read
    has_cuda: bool  # it has loaded the driver
    in_kernel: bool  # it sleeps there, and cannot be stopped
    title: str = ""  # if it has set one
    part: Part = Part.RANK
    parent: int = 0  # the nearest of the job's own processes above it


class _Entry(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int


class _Process(NamedTuple):
    entry: _Entry
    command: str
    env: Mapping[str, str]
    has_cuda: bool
    has_framework: bool
    is_python: bool

    @property
    def identity(self) -> tuple[str, ...]:
        """What tells one rank's processes from another's, since children inherit it. It is empty for no rank."""
        return tuple(f"{name}={self.env[name]}" for name in RANK_VARIABLES if name in self.env)

    @property
    def is_helper(self) -> bool:
        return bool(_HELPER_NAMES.fullmatch(self.entry.name) or _HELPER_COMMANDS.search(self.command))

    @property
    def promise(self) -> int:
        """How much it looks like the process that does a rank's work."""
        if self.has_cuda or self.has_framework:
            return 3
        if self.is_python or re.search(r"python[\d.]*t?( |$)", self.command):
            return 2
        return 0 if _WRAPPERS.fullmatch(self.entry.name) else 1


def find(machine: Machine, pids: Sequence[int] = ()) -> list[Rank]:
    """A PID stands for its descendants too. With none, it looks for the one job that this user can see."""
    table = _table(machine)
    if not pids:
        return _numbered(_the_only_job(machine, table))
    chosen: dict[int, _Process] = {}
    for pid in pids:
        if pid not in table:
            raise CudaviewError(f"there is no process {pid}{f' on {machine.name}' if machine.name else ''}")
        family = [entry for entry in table.values() if pid in (entry.pid, *_ancestors(entry.pid, table))]
        described = _described(machine, family)
        found = _workers(described, table) or [process for process in described if process.entry.pid == pid]
        chosen |= {process.entry.pid: process for process in found}
    return _numbered(list(chosen.values()))


def with_relatives(machine: Machine, ranks: Sequence[Rank], tops: Sequence[int]) -> list[Rank]:
    """Adds the Python processes between some tops and their ranks, and the ranks' workers."""
    table, by_pid = _table(machine), {rank.pid: rank for rank in ranks}
    above = {pid: [*_ancestors(pid, table)] for pid in table}
    parents = {
        pid for rank in ranks for pid in above.get(rank.pid, ()) if not set(tops).isdisjoint((pid, *above.get(pid, ())))
    }
    # A spawner has its workers' libraries, and so looks like one of them.
    parents |= {pid for rank in ranks for pid in above.get(rank.pid, ()) if pid in by_pid and rank.rank is None}
    workers = {pid for pid in table if not by_pid.keys().isdisjoint(above[pid])}
    for process in _described(machine, [table[pid] for pid in sorted((parents | workers) - by_pid.keys())]):
        is_launcher = starts_workers(process.command.split()) in _ONLY_LAUNCH
        if process.is_python and not is_launcher and not _NO_WORKERS.search(process.command):
            by_pid[process.entry.pid] = _rank(process, None)._replace(part=Part.WORKER)
    return [
        rank._replace(
            part=Part.PARENT if pid in parents and rank.rank is None else rank.part,
            parent=next((each for each in above.get(pid, ()) if each in by_pid), 0),
        )
        for pid, rank in by_pid.items()
    ]


def expected_beside(rank: Rank) -> range:
    """Gives the ranks that a launcher has started on the node of one of them, as far as its variables tell."""
    env, world = rank.env, world_in(rank.env)
    size = next((int(env[name]) for name in _LOCAL_SIZES if env.get(name, "").isdecimal()), 0)
    if rank.rank is not None and env.get("LOCAL_RANK", "").isdecimal() and "TORCHELASTIC_RUN_ID" in env:
        first = rank.rank - int(env["LOCAL_RANK"])
        return range(first, first + size)
    return range(size if size == world else 0)


def _table(machine: Machine) -> dict[int, _Entry]:
    listing = machine.run(["sh", "-c", "cat /proc/[0-9]*/stat 2>/dev/null"]).output
    entries = (_Entry(int(pid), name, state, int(parent)) for pid, name, state, parent in _STAT.findall(listing))
    return {entry.pid: entry for entry in entries if entry.state not in "ZX"}


def _ancestors(pid: int, table: Mapping[int, _Entry]) -> Iterator[int]:
    for _ in table:  # the table is not of one instant, so it could hold a loop
        if pid not in table:
            return
        pid = table[pid].parent
        yield pid


def _matching(machine: Machine, entries: Sequence[_Entry], file: str, pattern: str) -> set[int]:
    """The processes in whose file in /proc a pattern is found. One that is stuck is asked on its own."""

    def search(pids: Sequence[int]) -> list[str]:
        said = machine.run(["grep", "-lsE", pattern, *(f"/proc/{pid}/{file}" for pid in pids)], timeout=_PATIENCE)
        if said.status == 124 and len(pids) > 1:
            return [*search(pids[: len(pids) // 2]), *search(pids[len(pids) // 2 :])]
        return re.findall(r"(?m)^/proc/(\d+)/", said.output)

    batches = [[entry.pid for entry in entries if entry.state != "D"]]
    batches += [[entry.pid] for entry in entries if entry.state == "D"]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return {int(pid) for found in pool.map(search, filter(None, batches)) for pid in found}


def _described(machine: Machine, entries: Sequence[_Entry]) -> list[_Process]:
    def read(entry: _Entry, file: str) -> str:
        said = machine.run(["cat", f"/proc/{entry.pid}/{file}"], timeout=_PATIENCE)
        return "" if said.status else said.output

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        cuda = pool.submit(_matching, machine, entries, "maps", _CUDA)
        frameworks = pool.submit(_matching, machine, entries, "maps", _FRAMEWORKS)
        commands = pool.map(lambda entry: read(entry, "cmdline").replace("\0", " ").strip(), entries)
        environments = pool.map(lambda entry: variables_in(machine, entry.pid, read(entry, "environ")), entries)
        programs = machine.links("/proc/[0-9]*/exe")  # a command line may have been written over
        pythons = {entry.pid for entry in entries if is_python(programs.get(f"/proc/{entry.pid}/exe", ""))}
        return [
            _Process(
                entry, command, env, *(entry.pid in pids for pids in (cuda.result(), frameworks.result(), pythons))
            )
            for entry, command, env in zip(entries, commands, environments, strict=True)
            if command or machine.stat(f"/proc/{entry.pid}")
        ]


def _workers(processes: Sequence[_Process], table: Mapping[int, _Entry]) -> list[_Process]:
    by_pid = {process.entry.pid: process for process in processes}
    launchers = set()
    for process in processes:
        if process.identity and not process.is_helper:
            above = (by_pid[pid] for pid in _ancestors(process.entry.pid, table) if pid in by_pid)
            launchers |= {parent.entry.pid for parent in above if parent.identity != process.identity}
    alike = defaultdict(list)
    for process in processes:
        if process.entry.pid not in launchers and not process.is_helper and process.promise:
            alike[process.identity].append(process)
    unranked = alike.pop((), [])
    if not alike:
        return _most_promising(unranked)
    ranked = [process for same in alike.values() for process in _not_inheriting(_most_promising(same), table)]
    return [*ranked, *(process for process in unranked if process.has_cuda)]


def _most_promising(processes: Sequence[_Process]) -> list[_Process]:
    best = max((process.promise for process in processes), default=0)
    return [process for process in processes if process.promise == best]


def _not_inheriting(processes: Sequence[_Process], table: Mapping[int, _Entry]) -> Iterator[_Process]:
    # A rank's children are its helpers. Those that torch.multiprocessing spawns are workers, of unknown rank.
    pids = {process.entry.pid for process in processes}
    for process in processes:
        if pids.isdisjoint(_ancestors(process.entry.pid, table)):
            yield process
        elif "--multiprocessing-fork" in process.command:
            yield process._replace(env={name: text for name, text in process.env.items() if name not in RANK_VARIABLES})


def _the_only_job(machine: Machine, table: Mapping[int, _Entry]) -> list[_Process]:
    entries = list(table.values())
    pids = _matching(machine, entries, "maps", _CUDA) | _matching(machine, entries, "environ", "|".join(RANK_VARIABLES))
    titled = _matching(machine, entries, "maps", r"/_?setproctitle[^/]*\.so") - pids  # its variables are elsewhere
    described = _described(machine, [table[pid] for pid in sorted(pids | titled)])
    candidates = [process for process in described if process.entry.pid in pids or process.identity]
    if job := machine.environ.get("SLURM_JOB_ID"):  # a node may be shared
        candidates = [process for process in candidates if process.env.get("SLURM_JOB_ID") == job]
    workers = [process for process in _workers(candidates, table) if process.promise > 1]
    if not workers:
        raise CudaviewError("no process that you may look at has a rank, or has loaded CUDA. Name the job's PID")
    ranked = [process for process in workers if process.identity]
    jobs = {tuple(process.env.get(name) for name in _JOB_VARIABLES) for process in ranked}
    if len(jobs) > 1 or len({process.identity for process in ranked}) < len(ranked):
        listed = ranges(sorted(process.entry.pid for process in ranked))
        raise CudaviewError(f"processes {listed} are of more than one job. Name the PID of one launcher")
    return workers


def _numbered(processes: Sequence[_Process]) -> list[Rank]:
    claims = Counter(rank_in(process.env) for process in processes)
    found = []
    for process in processes:
        rank = rank_in(process.env) if claims[rank_in(process.env)] == 1 else None
        found.append(_rank(process, rank))
    return sorted(found, key=lambda rank: (rank.rank is None, rank.rank, rank.pid))


def _rank(process: _Process, rank: int | None) -> Rank:
    entry, first_word = process.entry, process.command.partition(" ")[0]
    is_titled = process.is_python and not (is_python(entry.name) or entry.name == "pt_main_thread")
    title = (first_word if first_word.startswith(entry.name) else entry.name) if is_titled else ""
    is_script = f"/{entry.name}" in process.command
    return Rank(
        entry.pid, rank, process.command, process.env, process.has_cuda, entry.state == "D", "" if is_script else title
    )
