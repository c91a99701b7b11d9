"""A finding from a log, with what is needed to relate it to the others."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from cudaview.catalogue.cuda_errors import ErrorClass, error_named
from cudaview.model.claims import Claim, Exhibit, seen
from cudaview.model.exceptions import Cause, kind_named
from cudaview.model.facts.logs import AddressSpan, Followed, SeenInThreads
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import MOST_COORDINATES, Trail
from cudaview.model.logs.programs import Ending

LAUNCH_FAILURE = "cudaErrorLaunchFailure"
ILLEGAL_ADDRESS = "cudaErrorIllegalAddress"
UNLISTED_FAULT = "gpu-exception"
_ERROR_OF = {
    Cause.BAD_ADDRESS: ILLEGAL_ADDRESS,
    Cause.SHARED_INDEX: ILLEGAL_ADDRESS,
    Cause.CONSTANT_INDEX: ILLEGAL_ADDRESS,
    Cause.DEEP_STACK: ILLEGAL_ADDRESS,
    Cause.MISALIGNED: "cudaErrorMisalignedAddress",
    Cause.ASSERT: "cudaErrorAssert",
    Cause.BAD_INSTRUCTION: "cudaErrorIllegalInstruction",
    Cause.BAD_PARAMETER: "cudaErrorIllegalInstruction",
    Cause.CORRUPT_CODE: "cudaErrorIllegalInstruction",
    Cause.REGISTER_BUDGET: "cudaErrorIllegalInstruction",
    Cause.WRONG_SPACE: "cudaErrorInvalidAddressSpace",
    Cause.BAD_CALL: "cudaErrorInvalidPc",
    Cause.DEEP_CALLS: "cudaErrorHardwareStackError",
    Cause.TENSOR_MEMORY_LEAK: "cudaErrorTensorMemoryLeak",
}


class EventRole(IntEnum):
    """The part that something plays in a failure. Findings of one severity are reported in this order."""

    HARDWARE = auto()
    KERNEL = auto()  # a bug in a kernel, seen on the GPU
    ERROR = auto()  # a program reports it
    FAILED_CALL = auto()  # a tool saw a call fail, which the program may have handled
    EXCEPTION = auto()  # a failure that does not name the GPU
    DEATH = auto()  # a process was killed or crashed, and said nothing itself
    WAITING = auto()  # a time-out, or a lost peer
    TEARDOWN = auto()
    OTHER = auto()


@dataclass(eq=False)
class Event:
    finding: Finding
    trail: Trail
    role: EventRole = EventRole.OTHER
    raises: tuple[str, ...] = ()  # if it ends a kernel: the errors that its process then gets
    is_xid: bool = False  # then it has its own clock, and its place in a file says nothing of its order
    is_chained: bool = False  # Python raised it while it handled the exception before it
    comes_first: bool = False  # it is printed before its cause
    ends_process: bool = False  # so that its peers then wait in vain
    is_counted: bool = True  # each sighting is one more occurrence, and not the same one printed again
    is_in_nccl: bool = False  # an error of CUDA that NCCL got
    is_of_kernel: bool = False  # the kernel's log tells of every program on the machine
    is_uncaught: bool = False  # only a restart, or another process, can go on after it
    lacks_cause: bool = False  # so that the lines before it are worth quoting
    stop: Ending | None = None  # if it came from outside
    passes_on_build: bool = False  # it is what a build's failure raises
    followed: list[Followed] = field(default_factory=list)

    @property
    def is_error(self) -> bool:
        return self.finding.severity is Severity.ERROR

    @property
    def speakers(self) -> set[int]:
        """The ranks that reported it, or something that is folded under it."""
        return {*self.trail.ranks, *(rank for followed in self.followed for rank in followed.ranks)}

    def add(self, *claims: Claim) -> None:
        self.finding = replace(self.finding, claims=(*self.finding.claims, *claims))

    def show(self, exhibit: Exhibit) -> None:
        self.finding = replace(self.finding, exhibits=(*self.finding.exhibits, exhibit))


def beside_the_point(finding: Finding, why: Claim) -> Finding:
    """Makes a warning of a failure that did not end the last run."""
    severity = Severity.NOTE if finding.severity is Severity.NOTE else Severity.WARNING
    return replace(finding, severity=severity, claims=(why, *finding.claims), advice=(), action=None)


def error_class(name: str) -> ErrorClass | None:
    error = error_named(name)
    return error.kind if error else None


def error_after(exception: str) -> str:
    """Gives the error that CUDA's calls return after an exception on the GPU."""
    kind = kind_named(exception) or kind_named(f"Warp {exception}")
    return _ERROR_OF.get(kind.cause, LAUNCH_FAILURE) if kind else LAUNCH_FAILURE


def with_listed_id(fault: Finding) -> Finding:
    """Keeps a log's own text out of an id, where an exception's name is not known or has other text glued to it."""
    return fault if kind_named(fault.id) else replace(fault, id=UNLISTED_FAULT)


def spread(trail: Trail) -> list[Claim]:
    """Says in which threads and at which addresses a record was seen."""
    claims = []
    if trail.threads or trail.blocks:
        claims.append(seen(SeenInThreads(frozenset(trail.threads), frozenset(trail.blocks), MOST_COORDINATES)))
    if trail.lowest_address is not None and trail.highest_address not in (None, trail.lowest_address):
        claims.append(seen(AddressSpan(trail.lowest_address, trail.highest_address or 0)))
    return claims
