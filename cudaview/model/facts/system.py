"""What is known about a machine: its driver, its platform, its folders, and the right to trace a process."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact


class PtraceScope(Fact, frozen=True):
    """The value of the Linux setting kernel.yama.ptrace_scope."""

    value: int


class TracedBy(Fact, frozen=True):
    pid: int


class OwnedBy(Fact, frozen=True):
    user_id: str


class Obstacle(Enum):
    NO_LIBCUDA = auto()
    OTHER_NAMESPACE = auto()
    WSL_INTERFACE_OFF = auto()
    WSL_ATTACH = auto()
    WSL_NTFS = auto()
    JETSON_GROUP = auto()
    VGPU = auto()
    CONFIDENTIAL_COMPUTING = auto()


class Obstructed(Fact, frozen=True):
    """Something about the process or the platform stands in a debugger's way."""

    obstacle: Obstacle


class BackendAbsent(Fact, frozen=True):
    libcuda_folder: str


class BackendMismatch(Fact, frozen=True):
    libcuda: str
    libcuda_release: str
    backend: str
    backend_release: str


class TrialOutcome(Enum):
    KILLED = auto()
    CRASHED = auto()
    HUNG = auto()
    UNSTARTED = auto()
    REPLACED = auto()  # the process's libcuda is no longer on the disk


class TrialFailed(Fact, frozen=True):
    """What came of attaching to a throwaway process."""

    outcome: TrialOutcome


class ProcessEnded(Fact, frozen=True):
    """It ran before cuda-gdb attached to it."""

    pid: int


class MpsControlPipe(Fact, frozen=True):
    path: str


class ActiveDisplay(Fact, frozen=True):
    gpu: int


class FolderProblem(Enum):
    NOT_A_FOLDER = auto()
    NOT_WRITABLE = auto()
    SPACE_IN_NAME = auto()
    FULL = auto()


class UnusableFolder(Fact, frozen=True):
    path: str
    problem: FolderProblem


class TmpdirReplaced(Fact, frozen=True):
    """cuda-gdb gets another temporary folder. A process that runs already cannot follow it there."""

    attaching: bool


class Purpose(Enum):
    USE_DUMPS = auto()
    AS_ROOT = auto()
    END_TRACER = auto()
    LIST_CUDA_PROCESSES = auto()
    LAUNCH_INSTEAD = auto()


class RunCommand(Advice, frozen=True):
    """A line for the user's shell."""

    purpose: Purpose
    command: str


class AttachAsOwner(Advice, frozen=True):
    pid: int
    is_remote: bool


class CopyProgramHome(Advice, frozen=True):
    pass


class JoinDebugGroup(Advice, frozen=True):
    pass
