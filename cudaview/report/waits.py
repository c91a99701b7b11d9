"""The Waits table in words: a row for each role of a block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudaview.model.waits import ExternalReleaser, Role, Wait, WaitKind
from cudaview.report.threads import spanned
from cudaview.text import numbered

MOST_ROLES = 20  # in text; JSON has them all

_PLAIN_KINDS = {
    WaitKind.CLUSTER_BARRIER: "the cluster's barrier",
    WaitKind.RECONVERGENCE: "the rest of its warp",
    WaitKind.SLEEP: "a sleep",
    WaitKind.ASYNC_COPY: "its asynchronous copies",
    WaitKind.TENSOR_CORE: "its matrix multiplications",
    WaitKind.REGISTERS: "more registers",
    WaitKind.EARLIER_KERNEL: "the kernel before it",
}
_NOUNS = {WaitKind.MBARRIER: "mbarrier", WaitKind.POLL: "flag", WaitKind.LOCK: "lock"}
EXTERNAL = {
    ExternalReleaser.ITSELF: "it ends by itself",
    ExternalReleaser.COPY: "a copy in flight",
    ExternalReleaser.GIVING_UP: "its own time-out",
    ExternalReleaser.CLUSTER: "another block of the cluster",
    ExternalReleaser.ELSEWHERE: "another block, the host or another GPU",
    ExternalReleaser.UNREAD_CODE: "code that could not be followed",
}


class RoleRow(NamedTuple):
    """The cells of one row."""

    blocks: str
    warps: str
    waits_on: str
    line: str
    released_by: str


HEADINGS = RoleRow("Blocks", "Warps", "Wait on", "At", "Released by")


def _located(wait: Wait) -> str:
    """Where a wait's word lies: by its variable or argument, or else by its address."""
    offset = f"{wait.offset:+#x}" if wait.offset else ""
    if wait.symbol:
        return f"{wait.symbol}{offset}"
    if wait.argument_name:
        return f"{wait.argument_name}{offset if wait.element is None else f'[{wait.element:,}]'}"
    if wait.argument is not None:
        return f"at argument {wait.argument}{offset}"
    if wait.address is None:
        return ""
    return f"at shared {wait.address:#x}" if wait.space == "shared" else f"at {wait.address:#x}"


def wait_object(wait: Wait) -> str:
    """What is waited on, as a noun: `barrier 1 for 128 threads` or `mbarrier full+0x8 (parity 0)`."""
    if wait.saved_as or wait.kind in _PLAIN_KINDS:
        return wait.saved_as or _PLAIN_KINDS[wait.kind]
    if wait.kind is WaitKind.WARP_COLLECTIVE:
        return "a warp collective" if wait.mask is None else f"a warp collective with mask {wait.mask:#010x}"
    if wait.kind in _NOUNS:
        noun, located = _NOUNS[wait.kind], _located(wait)
        if not located:
            return f"an {noun}" if wait.kind is WaitKind.MBARRIER else f"a {noun}"
        return f"{noun} {located}" if wait.parity is None else f"{noun} {located} (parity {wait.parity})"
    name = "a named barrier" if wait.barrier is None else f"barrier {wait.barrier}"
    return name if wait.threads is None else f"{name} for {wait.threads:,} threads"


def released_by(role: Role) -> str:
    if not role.wait:
        return ""
    if role.is_over:
        return "already released"
    parts = [f"{numbered('warp', releaser.warps)} at {releaser.place}" for releaser in role.releasers]
    parts += [EXTERNAL[releaser] for releaser in role.external]
    if not parts:
        return "no one" if role.stuck else "no other warp"
    return f"{'; '.join(parts)} (stuck)" if role.stuck else "; ".join(parts)


def role_row(role: Role) -> RoleRow:
    blocks = spanned("block", role.blocks, role.kernel.grid)
    blocks += f" and {role.unnamed_blocks:,} more" if role.unnamed_blocks else ""
    return RoleRow(
        f"{numbered('rank', role.ranks)}, {blocks}" if role.ranks else blocks,
        numbered("warp", role.warps),
        wait_object(role.wait) if role.wait else "nothing: at work",
        str(role.place),
        released_by(role),
    )


def role_lines(roles: Sequence[Role]) -> list[str]:
    """The table as aligned text, under its headings."""
    rows = [HEADINGS, *map(role_row, roles[:MOST_ROLES])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    if len(roles) > MOST_ROLES:
        lines.append(f"and {len(roles) - MOST_ROLES:,} more")
    return lines
