"""Words for what is known about a machine."""

from __future__ import annotations

from cudaview.model.facts import system as facts
from cudaview.model.facts.system import FolderProblem, Obstacle, Purpose
from cudaview.report.wording import Face, advises, always, says

_OBSTACLES = {
    Obstacle.NO_LIBCUDA: "It has not loaded libcuda.",
    Obstacle.OTHER_NAMESPACE: "It is in another mount or PID namespace.",
    Obstacle.WSL_INTERFACE_OFF: (
        "EnableInterface is not 1 in the Windows registry, so no kernel breakpoint will be hit."
    ),
    Obstacle.WSL_ATTACH: "Attaching is not supported from 13.1 on.",
    Obstacle.WSL_NTFS: "No dump is written for a program on NTFS.",
    Obstacle.JETSON_GROUP: "On Jetson, it needs the debug group.",
    Obstacle.VGPU: "This is a vGPU, on which debugging is off unless it was enabled.",
    Obstacle.CONFIDENTIAL_COMPUTING: "Confidential computing is on, outside devtools mode.",
}
_FOLDER_PROBLEMS = {
    FolderProblem.NOT_A_FOLDER: "{} is not a folder.",
    FolderProblem.NOT_WRITABLE: "{} cannot be written to.",
    FolderProblem.SPACE_IN_NAME: "`{}` has a space in its name.",
    FolderProblem.FULL: "{} is full.",
}
_PURPOSES = {
    Purpose.USE_DUMPS: "Use dumps",
    Purpose.AS_ROOT: "As root",
    Purpose.END_TRACER: "End that one",
    Purpose.LIST_CUDA_PROCESSES: "List those that have",
    Purpose.LAUNCH_INSTEAD: "Launch it instead",
}


def _ptrace_scope(scope: facts.PtraceScope) -> str:
    if scope.value == 1:
        return "kernel.yama.ptrace_scope is 1, so it works only if the process has allowed it."
    return f"kernel.yama.ptrace_scope is {scope.value}."


def _backend_mismatch(fact: facts.BackendMismatch) -> str:
    return f"{fact.libcuda} is {fact.libcuda_release}, but {fact.backend} is {fact.backend_release}."


def _tmpdir_replaced(replaced: facts.TmpdirReplaced) -> str:
    return "Only host code can be debugged." if replaced.attaching else "cudaview uses another in its place."


def _attach_as_owner(attach: facts.AttachAsOwner, face: Face) -> str:
    return "Connect as that user, or as root." if attach.is_remote else f"sudo cudaview attach {attach.pid}"


says(facts.PtraceScope, _ptrace_scope)
says(facts.TracedBy, lambda tracer: f"Process {tracer.pid} is tracing it already.")
says(facts.OwnedBy, lambda owner: f"It belongs to user {owner.user_id}.")
says(facts.Obstructed, lambda fact: _OBSTACLES[fact.obstacle])
says(facts.BackendAbsent, lambda fact: f"It is not in {fact.libcuda_folder} or on the loader's path.")
says(facts.BackendMismatch, _backend_mismatch)
says(facts.MpsControlPipe, lambda pipe: f"{pipe.path} exists.")
says(facts.ActiveDisplay, lambda display: f"GPU {display.gpu} has an active display.")
says(facts.UnusableFolder, lambda folder: _FOLDER_PROBLEMS[folder.problem].format(folder.path))
says(facts.TmpdirReplaced, _tmpdir_replaced)

advises(facts.RunCommand, lambda run, face: f"{_PURPOSES[run.purpose]}: {run.command}")
advises(facts.AttachAsOwner, _attach_as_owner)
advises(facts.CopyProgramHome, always("Copy it to ~."))
advises(facts.JoinDebugGroup, always("sudo usermod -aG debug $USER"))

_A_THROWAWAY = "a throwaway process that had the same libcuda and variables"
_TRIALS = {
    facts.TrialOutcome.KILLED: f"cuda-gdb killed {_A_THROWAWAY}.",
    facts.TrialOutcome.CRASHED: f"cuda-gdb crashed while it was attached to {_A_THROWAWAY}.",
    facts.TrialOutcome.HUNG: f"cuda-gdb never let go of {_A_THROWAWAY}.",
    facts.TrialOutcome.UNSTARTED: "It could not be tried first: no throwaway process starts with that libcuda.",
    facts.TrialOutcome.REPLACED: "Its libcuda has been replaced since it started, so it could not be tried first.",
}
says(facts.TrialFailed, lambda trial: _TRIALS[trial.outcome])
says(facts.ProcessEnded, lambda ended: f"Process {ended.pid} ran before the attach, and is gone now.")
