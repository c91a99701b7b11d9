"""Words for an error that a program has reported. What it means and what to do follow its class."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudaview.catalogue.cuda_errors import ErrorClass, error_named, error_numbered
from cudaview.model.facts import cuda_errors as facts
from cudaview.model.program import Place
from cudaview.report.wording import Face, advises, always, by_face, says
from cudaview.text import numbered


class _Help(NamedTuple):
    meaning: str
    action: str = ""  # empty where that of its class holds


_CATCH = "To get the kernel and its line: cudaview catch COMMAND"
_BLOCKING = "To get the line that launched it: CUDA_LAUNCH_BLOCKING=1 COMMAND"
_NCCL_WARNINGS = "To get its warnings: NCCL_DEBUG=INFO COMMAND"
_VERSIONS = "Compare the CUDA version in `nvidia-smi` with that of the build."
_OF_CLASS = {
    ErrorClass.FAULT: _Help("A kernel crashed.", _CATCH),
    ErrorClass.MEMORY: _Help(
        "The library could not get GPU memory of its own. The GPU is full, or an earlier kernel has crashed.",
        "Leave it some room. To see what is in use: nvidia-smi. If much is free: CUDA_LAUNCH_BLOCKING=1 COMMAND",
    ),
    ErrorClass.BUILD: _Help(
        "The code was not built for this GPU or this driver.",
        "Install or build for this GPU. To get its architecture: nvidia-smi --query-gpu=name,compute_cap --format=csv",
    ),
    ErrorClass.SETUP: _Help(
        "This is a matter of the machine's set-up, and no bug in a kernel.",
        "In the same environment, check that this lists the GPUs: nvidia-smi",
    ),
    ErrorClass.LAUNCH: _Help("A kernel could not be launched as it was asked for.", _BLOCKING),
    ErrorClass.HARDWARE: _Help(
        "This is a fault of the hardware, and no bug in your code.",
        "Run on another GPU. Give an administrator the output of: sudo dmesg | cudaview explain -",
    ),
    ErrorClass.CAPTURE: _Help(
        "While a CUDA graph was captured, something ran that a graph cannot hold: most often a synchronisation, "
        "such as .item(), or a copy to the host.",
        "Move it out of the capture, or run without graphs. For vLLM: --enforce-eager",
    ),
    ErrorClass.CALL: _Help("", "To see the call and its stack: compute-sanitizer --report-api-errors all COMMAND"),
    ErrorClass.NETWORK: _Help(
        "NCCL gives its reason only in a warning, which this log does not hold.",
        _NCCL_WARNINGS,
    ),
    ErrorClass.UNCLEAR: _Help(
        "This status often only passes on another failure: an earlier kernel's crash, a full GPU, or libraries of "
        "different releases.",
        "To see whether a kernel fails first: CUDA_LAUNCH_BLOCKING=1 cudaview catch COMMAND",
    ),
}
_LIBRARY_MIX = _Help(
    "cuDNN's parts are missing, or are of different releases. LD_LIBRARY_PATH often brings in a second copy.",
    "env -u LD_LIBRARY_PATH COMMAND",
)
_OF_ERROR = {
    "cudaErrorIllegalAddress": _Help("A kernel read or wrote an address that is not its own."),
    "cudaErrorMisalignedAddress": _Help("A kernel used an address that is not a multiple of the size of its access."),
    "cudaErrorIllegalInstruction": _Help("A kernel ran a bad instruction, or misused a TMA or MMA instruction."),
    "cudaErrorLaunchFailure": _Help(
        "A kernel ended with an exception, such as a trap or a bad shared address, or the driver reset the GPU.",
        f"{_CATCH}. To rule out the hardware: sudo dmesg | cudaview explain -",
    ),
    "cudaErrorAssert": _Help(
        "An assert failed in a kernel. Its own text goes to standard error, and is not in this log. In PyTorch it "
        "is most often an index or a label that is out of range.",
        "To get its text and the call that breaks it: CUDA_LAUNCH_BLOCKING=1 COMMAND 2>&1 | cudaview explain -",
    ),
    "cudaErrorContained": _Help(
        "A kernel made a bad access to a peer GPU's memory, or the hardware failed.",
        "The Xid tells which: sudo dmesg | cudaview explain -",
    ),
    "cudaErrorECCUncorrectable": _Help(
        "The GPU's memory has failed. This is a fault of the hardware, and no bug in your code.",
        "Run on another GPU. Give an administrator the output of: nvidia-smi -q -d ECC,ROW_REMAPPER",
    ),
    "cudaErrorMemoryAllocation": _Help("", "Ask for less. To see who uses the GPU: nvidia-smi"),
    "cudaErrorLaunchTimeout": _Help(
        "A kernel ran for too long, and a watchdog ended it. A GPU that drives a display allows a few seconds.",
        "Shorten the kernel, or use a GPU with no display. To find one: "
        "nvidia-smi --query-gpu=index,display_active --format=csv",
    ),
    "cudaErrorLaunchOutOfResources": _Help(
        "A block needs more registers or shared memory than an SM has.",
        "Use fewer threads in a block, or give the kernel __launch_bounds__. In Triton, lower the block sizes or "
        "num_stages. To see what each kernel needs: cuobjdump --dump-resource-usage FILE",
    ),
    "cudaErrorInvalidConfiguration": _Help(
        "A launch had no blocks, as an empty tensor gives, or over 1,024 threads in a block, or over 65,535 blocks "
        "in y or z."
    ),
    "cudaErrorInvalidValue": _Help(
        "A call got a value that it does not take. For a launch, that is often too much dynamic shared memory, or "
        "a grid that is too large."
    ),
    "cudaErrorNoKernelImageForDevice": _Help("The program holds no code for this GPU's architecture."),
    "cudaErrorUnsupportedPtxVersion": _Help(
        "The code was built with a toolkit that is newer than the driver.",
        f"Update the driver, or install a build for an older CUDA. {_VERSIONS}",
    ),
    "cudaErrorInsufficientDriver": _Help(
        "The driver is missing, or is older than the CUDA that the program was built with.",
        f"{_VERSIONS} In Docker, add --gpus all.",
    ),
    "cudaErrorInvalidDevice": _Help(
        "The program asked for a GPU beyond those that it can see, as when there are more ranks than GPUs.",
        "Compare the index, or --nproc_per_node, with: nvidia-smi -L; echo $CUDA_VISIBLE_DEVICES",
    ),
    "cudaErrorNoDevice": _Help(
        "The process can see no GPU.",
        "In Docker add --gpus all, and in Slurm --gres=gpu:1. To check: nvidia-smi -L; echo $CUDA_VISIBLE_DEVICES",
    ),
    "cudaErrorInitializationError": _Help(
        "CUDA could not start. Most often the process was forked after its parent had used CUDA, as a DataLoader's "
        "workers are.",
        'Keep CUDA out of forked workers, or call multiprocessing.set_start_method("spawn").',
    ),
    "cudaErrorDevicesUnavailable": _Help(
        "Another process has the GPU to itself, or the GPU needs a reset.",
        "nvidia-smi --query-gpu=index,compute_mode,memory.used --format=csv",
    ),
    "cudaErrorDeviceUninitialized": _Help(
        "The thread that made the call has no current CUDA context, as a library's own thread has at first.",
        "Call cudaSetDevice() on that thread first. With MPI, call it before MPI_Init too.",
    ),
    "cudaErrorSystemNotReady": _Help(
        "On a machine with NVSwitch, the fabric manager is not running, or does not match the driver.",
        "systemctl status nvidia-fabricmanager",
    ),
    "cudaErrorSystemDriverMismatch": _Help(
        "libcuda and the kernel's module are of different releases, as after an update with no reboot.",
        "Reboot, or take the other libcuda off the path. To compare: cat /proc/driver/nvidia/version; "
        "ldconfig -p | grep libcuda",
    ),
    "cudaErrorCompatNotSupportedOnDevice": _Help(
        "A newer libcuda is in use than the kernel's module, and this GPU does not allow that.",
        "Reboot if the driver was updated. In a container, remove cuda-compat. To find it: ldconfig -p | grep libcuda",
    ),
    "cudaErrorSharedObjectInitFailed": _Help(
        "A shared object could not be loaded. From cuInit, that is the driver's libcuda, as on a node with no GPU.",
        "In the same environment, check that this lists the GPUs: nvidia-smi",
    ),
    "cudaErrorStubLibrary": _Help(
        "The toolkit's stub of libcuda was loaded in place of the driver's.",
        "Take the folder `stubs` out of: echo $LD_LIBRARY_PATH",
    ),
    "cudaErrorUnknown": _Help(
        "The driver gives no reason. It does this after a suspend, after a GPU has failed, and under WSL.",
        "To look for an Xid: sudo dmesg | cudaview explain -",
    ),
    "cudaErrorCudartUnloading": _Help(
        "A call came while the process was already exiting, as from a static destructor or a thread that still runs.",
        "Free GPU objects, and join threads, before the program ends.",
    ),
    "ncclUnhandledCudaError": _Help("A CUDA call failed inside NCCL, which names it in a warning.", _NCCL_WARNINGS),
    "ncclInvalidUsage": _Help("NCCL was misused, as when two ranks share one GPU.", _NCCL_WARNINGS),
    "ncclInvalidArgument": _Help("", _NCCL_WARNINGS),
    "ncclRemoteError": _Help(
        "Another rank has exited, or the network has failed. The cause is probably in that rank's log.",
        "Explain the logs of all ranks together: cudaview explain FOLDER",
    ),
    "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED": _LIBRARY_MIX,
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH": _LIBRARY_MIX,
    "CUDNN_STATUS_VERSION_MISMATCH": _LIBRARY_MIX,
}
_LIBRARY_LOGS = {
    "cuBLAS": "Check the types, sizes and strides. To log them: CUBLAS_LOGINFO_DBG=1 CUBLAS_LOGDEST_DBG=stderr COMMAND",
    "cuDNN": "Check the types and strides. To get its reason: CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr COMMAND",
}


def _reported(reported: facts.ErrorReported) -> str:
    error, call = error_named(reported.error), f" in {reported.call}" if reported.call else ""
    if not error:
        return f"The program reported a CUDA error{call}" + (f": {reported.said}" if reported.said else "")
    if error.library in ("cuBLAS", "cuDNN"):
        name = reported.said if reported.said.startswith(error.name) else error.name
        return f"{reported.call or error.library} failed with {name}"
    if error.library == "NCCL":
        return f"NCCL failed with {error.name}: {error.text}"
    return f"CUDA error {error.number}{call}: {reported.said or error.text or error.name}"


def _call_failed(failed: facts.CallFailed) -> str:
    error = error_numbered(failed.number)
    return f"{failed.call} failed{failed.place.phrase}: {error.text if error else f'error {failed.number}'}"


def _meaning(means: facts.WhatErrorMeans) -> str:
    error = error_named(means.error)
    if not error:
        return "cudaview does not know this error."
    meaning = _OF_ERROR.get(error.name, _OF_CLASS[error.kind]).meaning or "The call refused what it was given."
    return f"{meaning} Its name is {error.name}." if error.library == "CUDA" else meaning


def _action(act: facts.ActOnError, face: Face) -> str:
    error = error_named(act.error)
    if not error:
        return _OF_CLASS[ErrorClass.UNCLEAR].action
    if own := _OF_ERROR.get(error.name, _Help("")).action:
        return own
    if error.kind is ErrorClass.CALL and error.library in _LIBRARY_LOGS:
        return _LIBRARY_LOGS[error.library]
    if error.kind is ErrorClass.CALL and act.call and not act.call.endswith("LastError"):
        return f"Check the arguments of {act.call}."
    if error.kind is ErrorClass.FAULT and act.in_python:
        return f"{_CATCH}. {_BLOCKING}"
    return _OF_CLASS[error.kind].action


def spot(place: Place) -> str:
    """Gives `file:line, in function`. A library's file keeps its package's folders, which tell whose it is."""
    in_package = re.search(r"-packages[/\\](.*)", place.file)
    where = f"{in_package[1]}:{place.line}" if in_package else place.file_line
    return f"{where}, in {place.function}" if place.function not in ("", "<module>") else where


def _surfaced(surfaced: facts.Surfaced) -> str:
    inside = f", inside {spot(surfaced.inside)}" if surfaced.inside else ""
    if surfaced.is_late:
        return (
            f"It surfaced at {spot(surfaced.place)}{inside}. That is only where the host noticed it: "
            "the kernel may have been launched earlier."
        )
    return f"It was raised at {spot(surfaced.place)}{inside}."


def _launching(launching: facts.WasLaunching) -> str:
    doubt = " An earlier kernel may be the guilty one." if launching.is_late else ""
    return f"The program was launching {launching.kernel}.{doubt}"


def _also(also: facts.AlsoReported) -> str:
    details = [f"in {also.call}"] if also.call else []
    if also.place:
        details.append(f"at {spot(also.place)}")
    if also.ranks:
        details.append(f"on {numbered('rank', also.ranks)}")
    reason = " A process gets it from every call once it has come." if also.is_sticky else ""
    return f"The same error came {' '.join(details)}.{reason}"


def _not_in_build(gpu: facts.GpuNotInBuild) -> str:
    built_for = f"is built for {' '.join(gpu.built_for)}" if gpu.built_for else "is not built for it"
    return f"The GPU is {gpu.architecture}, and this PyTorch {built_for}"


says(facts.ErrorReported, _reported)
says(facts.CallFailed, _call_failed)
says(
    facts.TooManyFailedCalls, lambda many: f"{many.limit} CUDA calls have failed, so no more are looked at in this run"
)
says(facts.WhatErrorMeans, _meaning)
says(facts.Surfaced, _surfaced)
says(facts.CheckedAt, lambda checked: f"The check that saw it is at {spot(checked.place)}.")
says(facts.WasLaunching, _launching)
says(facts.OnDevice, lambda on: f"It is on device {on.device}.")
says(facts.AlsoReported, _also)
says(facts.OnlyAWarning, lambda _: "The program logged it only as a warning, and may have gone on.")
says(facts.GpuNotInBuild, _not_in_build)
says(facts.NoKernelsForGpu, lambda why: f"{_not_in_build(why.gpu)}.")
says(
    facts.NcclCouldNotSetUp,
    lambda _: "NCCL could not set up a way between GPUs that this driver, container or virtual machine does not allow.",
)
advises(
    facts.SwitchOffTransports,
    always(
        "Its warnings name the step: NCCL_DEBUG=INFO COMMAND. Then try NCCL_CUMEM_ENABLE=0, NCCL_NVLS_ENABLE=0 and "
        "NCCL_P2P_DISABLE=1, one at a time."
    ),
)
advises(
    facts.StopAtFailedCalls,
    by_face("Press E to stop at such calls.", "Stop at such calls with `break_on_failed_calls`.", ""),
)
advises(facts.ActOnError, _action)


def _past_limit(launch: facts.LaunchPastLimit) -> str:
    asked = f"It asked for a grid of {launch.grid} and blocks of {launch.block}"
    if launch.what == "threads":
        return f"{asked}: {launch.value:,} threads in a block, and the limit is {launch.limit:,}."
    bound = "most" if launch.value else "least"
    return f"{asked}: {launch.what} is {launch.value:,}, and must be at {bound} {launch.limit:,}."


says(facts.LaunchPastLimit, _past_limit)
says(
    facts.HostTouchedDevice,
    lambda touched: (
        f"The host used a device pointer{touched.place.phrase}: {touched.address:#x} is in the GPU's memory"
    ),
)
advises(facts.CopyToHost, always("Copy the data with cudaMemcpy first, or allocate it with cudaMallocManaged."))
