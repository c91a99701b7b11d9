"""Holds advice against what a log shows of its job's set-up."""

from __future__ import annotations

from dataclasses import replace

from cudaview.model.claims import Claim, seen
from cudaview.model.facts.collective_logs import UsesNetwork
from cudaview.model.facts.runs import Untried
from cudaview.model.findings import Finding
from cudaview.model.logs import Log
from cudaview.model.logs.programs import Setting, Shown

_WITH_SOCKETS = ("NCCL_IB_DISABLE=1", "NCCL_NET=Socket")


def shown(log: Log, kind: Shown) -> list[str]:
    return [entry.record.value for entry in log.of(Setting) if entry.record.shown is kind]


def network_claims(log: Log) -> list[Claim]:
    networks = shown(log, Shown.NETWORK)
    return [seen(UsesNetwork(tuple(networks)))] if networks else []


def switches_of(log: Log) -> frozenset[str]:
    # PyTorch has renamed one of its variables.
    switches = [switch.replace("PYTORCH_ALLOC", "PYTORCH_CUDA_ALLOC") for switch in shown(log, Shown.SWITCH)]
    return frozenset([*switches, *(_WITH_SOCKETS if shown(log, Shown.NETWORK) == ["Socket"] else ())])


def without_what_was_tried(finding: Finding, switches: frozenset[str]) -> Finding:
    return (
        replace(finding, advice=tuple(Untried(advice, switches) for advice in finding.advice)) if switches else finding
    )
