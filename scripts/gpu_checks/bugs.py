"""The zoo's planted bugs, and PyTorch's index assert, each crashed for real and then explained."""

from __future__ import annotations

import json
import sys
from functools import partial

from scripts.gpu_checks.bench import Bench, Stage, check
from scripts.gpu_checks.judging import judged
from tests.rig import zoo
from tests.rig.zoo.truth import other_causes

INDEX_OUT_OF_RANGE = (
    "import torch; table = torch.ones(100, device='cuda'); index = torch.arange(64, device='cuda');"
    "index[37] = 1000; print(table[index].sum().item())"
)


def planted(bug: zoo.Bug) -> dict[str, list]:
    truth = {"id": [bug.finding], "line": [bug.line]}
    if bug.pointer:
        truth["access.argument"] = [bug.member(bug.pointer)[0]]
    if bug.cause:
        truth["cause"] = [bug.cause, *other_causes(bug)]
    if bug.index_from:
        truth["index_from.argument"] = [bug.member(bug.index_from.name)[0]]
        truth["index_from.element"] = [bug.index_from.index]
    if bug.message:
        truth["message"] = [bug.message]
    return truth


async def _explained(bench: Bench, argv: list[str], truth: dict[str, list]) -> tuple[dict, list[str]]:
    """The first finding, and what it leaves unsaid. Anything false in it fails the check."""
    bench.kept(".planted").write_text(json.dumps(truth))
    findings = await bench.findings("explain", await bench.crash(argv))
    verdict = judged(findings, truth)
    if verdict.false:
        raise AssertionError("; ".join(verdict.false))
    return findings[0], verdict.missing


@check(Stage.PROBES, on_rig=False)
async def pytorch_index_assert(bench: Bench) -> str:
    """Its kernels have no line tables, so the line and the text must come from the assert itself."""
    found, _ = await _explained(bench, [sys.executable, "-c", INDEX_OUT_OF_RANGE], {"id": ["warp-assert"]})
    if "out of bounds" not in found.get("message", "") or "line" not in found:
        raise AssertionError(f"the assert's text or line is missing: {found['summary']}")
    return f"{found['summary']}, thread {found.get('thread')}: {found['message']}"


async def _planted_bug(bug: zoo.Bug, bench: Bench) -> str:
    argv = [sys.executable, "-m", "tests.rig.zoo", "launch", bug.name, *(["--mock"] if bench.rig else [])]
    _, missing = await _explained(bench, argv, planted(bug))
    return f"nothing false, but no {', '.join(missing)}" if missing else "all found"


for each in zoo.BUGS.values():
    check(Stage.BUGS, name=f"zoo_{each.name}")(partial(_planted_bug, each))
