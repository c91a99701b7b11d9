"""The same job, told through each source, gets one answer."""

import json

import pytest

import cudaview
from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.jobs import gpus
from cudaview.analysis.jobs.merging import merged
from cudaview.model.findings import Conclusions
from cudaview.model.hosts import HostProcess
from tests.conftest import state_of
from tests.logs.test_collectives import timeout
from tests.rig import flight
from tests.rig.waits import Habits
from tests.rig.waits.ranks import JOBS, RANKS


def answer(findings):
    blaming = (found for found in findings if found.id in ("straggler", "collective-mismatch", "collective-timeout"))
    return next(((tuple(found.ranks), found.id == "collective-mismatch") for found in blaming), None)


def explained(*paths):
    return answer(cudaview.explain(*paths).findings)


def through_saved_reports(folder, *groups_of_inputs):
    """Each group of inputs is one node's."""
    folder.mkdir()
    for number, inputs in enumerate(groups_of_inputs):
        (folder / f"node{number}.json").write_text(json.dumps(cudaview.explain(*inputs).to_dict()))
    return explained(folder)


def as_records(folder, sizes):
    calls = [[flight.call(1), *([flight.call(2, size=size, done=False)] if size else [])] for size in sizes]
    return sorted(flight.write(folder, calls).iterdir())


def as_watchdog_log(path, sizes):
    lines = [timeout(rank, sequence=2, sizes=(size, size)) for rank, size in enumerate(sizes) if size]
    path.write_text("\n".join(lines) + "\n")
    return path


def by_rank(log):
    """A log for each rank. A line that is of no rank goes into all of them."""
    lines = log.read_text().splitlines(keepends=True)
    for prefix in sorted({line.partition(":")[0] for line in lines if line.startswith("[rank")}):
        own = log.with_name(f"{log.stem}{prefix.strip('[]')}.log")
        own.write_text("".join(line for line in lines if line.startswith(prefix) or not line.startswith("[rank")))
        yield [own]


def as_detail_log(path, sizes):
    def runs(rank):
        shape = f"TensorShape=[{sizes[rank]}], TensorDtypes=Float"
        return f"Rank {rank} is running collective: CollectiveFingerPrint(SequenceNumber=2, OpType=ALLREDUCE, {shape})"

    with path.open("w") as log:
        for rank, size in enumerate(sizes):
            other = next(number for number, theirs in enumerate(sizes) if theirs != size)
            start = f"[rank{rank}]: RuntimeError: Detected mismatch between collectives on ranks."
            print(f"{start} {runs(rank)}, but {runs(other)}.", file=log)
    return path


@pytest.mark.parametrize(
    ("sizes", "blamed"),
    [
        ([8, 8, 9, 8], (2,)),
        ([8, 8, 8, 8, 9, 9, 10], (4, 5, 6)),
        ([8, 8, 8, 9, 9, 10], (0, 1, 2, 3, 4, 5)),
        ([8, 8, 9, 10], (0, 1, 2, 3)),
        ([8, 9], (0, 1)),
    ],
)
def test_a_mismatch(sizes, blamed, tmp_path):
    records = as_records(tmp_path / "run", sizes)
    answers = {
        "records": explained(*records),
        "their reports": through_saved_reports(tmp_path / "saved", *([record] for record in records)),
        "the watchdog": explained(as_watchdog_log(tmp_path / "a.log", sizes)),
        "the detailed check": explained(as_detail_log(tmp_path / "b.log", sizes)),
        "the watchdog's reports": through_saved_reports(tmp_path / "logs", *by_rank(tmp_path / "a.log")),
    }
    assert answers == dict.fromkeys(answers, (blamed, True))


@pytest.mark.parametrize("name", JOBS)
def test_a_straggler(name, tmp_path):
    job = JOBS[name]
    dumps, wanted = job.write(tmp_path, Habits()), ((job.odd_rank,), False) if job.straggles else None
    live = [gpus.of_process(diagnose(state_of(path)), HostProcess(rank=n)) for n, path in enumerate(dumps)]
    answers = {
        "dumps": explained(*dumps),
        "live ranks": answer(merged(live, Conclusions()).findings),
        "a report for each rank": through_saved_reports(tmp_path / "ranks", *([dump] for dump in dumps)),
        "a report for each node": through_saved_reports(tmp_path / "nodes", dumps[:2], dumps[2:]),
        "reports and a dump": explained(*sorted((tmp_path / "ranks").iterdir())[1:], dumps[0]),
    }
    if job.straggles:
        sizes = [rank != job.odd_rank and 8 for rank in range(RANKS)]
        answers["records"] = explained(*as_records(tmp_path / "run", sizes))
        log = as_watchdog_log(tmp_path / "a.log", sizes)
        log.write_text(
            log.read_text() + f"n:1:1 [0] NCCL INFO comm 0x1 rank 0 nranks {RANKS} cudaDev 0 busId 1 - Init COMPLETE\n"
        )
        answers["the watchdog"] = explained(log)
        answers["its reports"] = through_saved_reports(tmp_path / "logs", *by_rank(log))
    assert answers == dict.fromkeys(answers, wanted)


def test_a_saved_straggler_is_the_finding_that_its_dumps_give(tmp_path):
    dumps = JOBS["nccl_rank_deadlocked"].write(tmp_path, Habits())
    through_saved_reports(tmp_path / "saved", *([dump] for dump in dumps))
    direct, saved = (cudaview.explain(*inputs) for inputs in (dumps, [tmp_path / "saved"]))
    stragglers = [next(found for found in report.findings if found.id == "straggler") for report in (direct, saved)]
    assert stragglers[0].severity == "error" and stragglers[0] == stragglers[1]
    assert direct.waits and (saved.waits, saved.groups) == (direct.waits, direct.groups)
