"""Asks NCCL's RAS about a job, if one of the job's own processes serves it. Any other listener is left alone."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.machine.base import Machine
from cudaview.machine.ranks import Rank

_DEFAULT = "localhost:28028"
_PATIENCE = 12  # seconds. It waits 5 for a rank that does not answer
# The loopback, or all addresses, as /proc/net/tcp and tcp6 write them.
_REACHED_BY = {"0100007F": "127.0.0.1", "0" * 8: "127.0.0.1", "0" * 24 + "01000000": "::1", "0" * 32: "::1"}
_LISTENS = re.compile(r"(?m)^ *\d+: (\w+):(\w{4}) \w+:\w+ 0A (?:\S+ +){5}(\d+) ")


def ask(machine: Machine, ranks: Sequence[Rank]) -> str:
    """Gives its report, as JSON if it can write that. Empty if there is none."""
    if not (address := _address(machine, ranks)):
        return ""
    talk = 'exec 3<>"/dev/tcp/$0/$1" && printf "$2" >&3 && cat <&3'
    # One that knows no JSON says so, and goes on to the next command.
    return machine.run(["bash", "-c", talk, *address, r"SET FORMAT json\nVERBOSE STATUS\n"], timeout=_PATIENCE).output


def _address(machine: Machine, ranks: Sequence[Rank]) -> tuple[str, str] | None:
    port = ranks[0].env.get("NCCL_RAS_ADDR", _DEFAULT).rpartition(":")[2]
    # These are the tables of our own network, so a job in another is not found in them.
    listeners = _LISTENS.findall(machine.text("/proc/net/tcp") + machine.text("/proc/net/tcp6"))
    for address, listening_on, inode in listeners:
        if str(int(listening_on, 16)) == port and address in _REACHED_BY:
            sockets = (target for rank in ranks for target in machine.links(f"/proc/{rank.pid}/fd/*").values())
            if f"socket:[{inode}]" in sockets:
                return _REACHED_BY[address], port
    return None
