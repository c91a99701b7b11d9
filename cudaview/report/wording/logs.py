"""Words for a log as a whole, and for what cuda-gdb, its back end and the driver's dumps print."""

from __future__ import annotations

import math
import posixpath
import shlex

from cudaview.model.facts import logs as facts
from cudaview.model.facts.logs import Rule
from cudaview.model.logs.tools import DumpStage
from cudaview.report.threads import spanned
from cudaview.report.wording import TextBlock, advises, always, says, sentence, shows
from cudaview.text import counted, numbered, short_name, size_in_words

_MOST_FRAMES, _MOST_PLACES, _COLUMNS = 32, 6, 60
_BARS = " ▁▂▃▄▅▆▇█"
_RULES = {
    Rule.SAME_EVENT: "Also reported as",
    Rule.AFTER_FAULT: "As a result, since every later CUDA call in the process fails",
    Rule.PASSED_ON: "Passed on as",
    Rule.LAST_ERROR: "Repeated by a later check",
    Rule.RAISED_FROM: "While Python handled this",
    Rule.PEER_FAILED: "As a result, on the ranks that lost their peer",
    Rule.TEARDOWN: "Then, as the job shut down",
    Rule.SAME_INCIDENT: "As a result, in the same burst",
}
_STAGES = {
    DumpStage.COLLECTING: "collecting the GPU's state",
    DumpStage.STARTING: "starting to write",
    DumpStage.TABLES: "writing its tables",
}


def _followed(followed: facts.Followed) -> str:
    return f"{_RULES[followed.rule]}: {'; '.join(map(_effect, (followed, *followed.more)))}."


def _effect(followed: facts.Followed) -> str:
    details = [numbered("rank", followed.ranks)] if followed.ranks else []
    if followed.times > max(1, len(followed.ranks)):
        details.append(counted(followed.times, "time"))
    bracket = f" ({', '.join(details)})" if details else ""
    return f"{sentence(followed.what)}{bracket}"


def _not_understood(record: facts.NotUnderstood) -> str:
    return f"A record of {record.tool} {'is cut off, and ' if record.is_partial else ''}was not understood"


def _threads(seen: facts.SeenInThreads) -> str:
    parts = []
    for noun, coordinates in (("thread", seen.threads), ("block", seen.blocks)):
        if coordinates:
            more = " and more" if len(coordinates) >= seen.limit else ""
            parts.append(spanned(noun, coordinates) + more)
    return f"In {' of '.join(parts)}."


def _span(span: facts.AddressSpan) -> str:
    size = size_in_words(span.highest - span.lowest)
    return f"Addresses from {span.lowest:#x} to {span.highest:#x}, a span of {size}."


def _backtrace(backtrace: facts.Backtrace) -> TextBlock:
    lines = []
    for level, frame in enumerate(backtrace.frames[:_MOST_FRAMES]):
        where = frame.file_line or posixpath.basename(frame.library)
        lines.append(f"#{level}  {where}  {short_name(frame.function)}".rstrip())
    return TextBlock("Backtrace", tuple(lines))


def _log_ends(ends: facts.LogEndsInDump) -> str:
    progress = ends.progress
    doing = _STAGES.get(progress.stage, f"writing {progress.memory / 1e9:.1f} GB of global memory")
    return f"The log ends while the driver is {doing}." + (f" It names {progress.path}." if progress.path else "")


def _host_stopped(stop: facts.HostStopped) -> str:
    if not stop.signal:
        return f"The host is{stop.place.phrase or ' stopped'}"
    verb = "crashed" if stop.has_crashed else "stopped"
    return f"The host {verb} with {stop.signal} ({stop.meaning}){stop.place.phrase}"


def _gpu_stopped(stop: facts.GpuStopped) -> str:
    return f"The GPU was stopped{f' with {stop.signal}' if stop.signal else ''}{stop.place.phrase}"


def _by_place(table: facts.ThreadsByPlace) -> str:
    places = ", ".join(f"{row.threads:,} at {row.place}" for row in table.rows[:_MOST_PLACES])
    return f"Of {counted(sum(row.threads for row in table.rows), 'thread')}: {places}"


def _kernel_runs(runs: facts.KernelRuns) -> str:
    kernel = runs.kernel
    launch = f"<<<{kernel.grid.as_size}, {kernel.block.as_size}>>>"
    return f"{short_name(kernel.name)}{launch} is running on device {kernel.device}"


def _outlived(errors: facts.BackendErrorsOutlived) -> str:
    noise = "start-up noise" if errors.at_start else "noise"
    return f"Its {counted(errors.count, 'error')} {'is' if errors.count == 1 else 'are'} {noise}: the work went on."


def _waited(waited: facts.BackendWaited) -> str:
    after, times, seconds = waited.wait
    return f"{counted(times, 'wait')} of about {seconds / times:.1f} s took {seconds:,.0f} s, after: {after}."


def _timeline(timeline: facts.BackendTimeline) -> TextBlock:
    seconds, rows = timeline.log.seconds, []
    for work in ("modules", "functions", "waits"):
        columns = [0] * min(_COLUMNS, int(seconds) + 1)
        for second, count in timeline.log.by_second(work).items():
            column = int(second * len(columns) / (seconds + 1))
            columns[max(0, min(len(columns) - 1, column))] += count
        bars = "".join(_BARS[math.ceil(8 * count / max(*columns, 1))] for count in columns)
        rows.append(f"{work:<10}|{bars}| {sum(columns):,}")
    return TextBlock(f"From 0 to {seconds:,.0f} s", tuple(rows))


says(facts.NothingRecognised, lambda nothing: f"Nothing in {nothing.name} was recognised")
says(
    facts.NotKnownToBeClean,
    lambda _: (
        "That does not mean that the run was clean. cudaview reads CUDA errors, Python tracebacks, NCCL's "
        "time-outs, device asserts, Xid lines, and the output of compute-sanitizer, cuda-gdb and the driver."
    ),
)
says(facts.NotUnderstood, _not_understood)
says(facts.BeyondLimit, lambda beyond: f"More reports follow, beyond the limit of {beyond.limit} different ones")
says(facts.Followed, _followed)
says(facts.MoreFollowed, lambda more: f"{counted(more.count, 'more report')} of that sort followed.")
says(facts.LogAgrees, lambda agrees: f"The log agrees: {sentence(agrees.what)}.")
says(facts.SeenInThreads, _threads)
says(facts.AddressSpan, _span)
says(facts.InFunction, lambda inside: f"In {short_name(inside.function)}.")
shows(facts.Backtrace, _backtrace)
advises(
    facts.SnapIt,
    always("To see where the GPUs are, rerun as `cudaview catch COMMAND`, and while it hangs: cudaview snap PID"),
)

says(facts.DumpWritten, lambda dump: f"A whole dump was written to {dump.path}")
says(facts.DumpProbablyCut, lambda _: "The dump was probably cut short")
says(facts.LogEndsInDump, _log_ends)
says(facts.KilledOrLogCut, lambda _: "Either the process was killed there, or only this log was cut.")
says(facts.CutCrashedDebugger, lambda crash: f"cuda-gdb then crashed as it does on a cut dump: {crash.message}")
says(facts.OtherDumpOpened, lambda _: "The file that was opened is not the one that the log names")
says(facts.OpenedAndWritten, lambda files: f"cuda-gdb opened {files.opened}. The driver wrote {files.written}.")
says(facts.DumpShowsNoException, lambda _: "The dump that was opened shows no exception, as that of a hang does")
advises(
    facts.ExplainDump,
    lambda dump, face: f"A whole dump gives the line and the lane: cudaview explain {shlex.quote(dump.path or 'DUMP')}",
)
advises(facts.CheckDump, lambda dump, face: f"cudaview doctor {shlex.quote(dump.path)}")
advises(
    facts.TakeSmallDump,
    always(
        "For a small, whole dump: export CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,"
        "skip_nonrelocated_elf_images, and wait for `All done`. Or: cudaview catch COMMAND"
    ),
)

says(facts.HostStopped, _host_stopped)
says(facts.HostWaitsForGpu, lambda waits: f"The host waits for the GPU in {waits.call}, so its work has not ended.")
says(facts.NoGpuFaultInLog, lambda _: "The log shows no fault on the GPU.")
says(facts.AbortedOverError, lambda _: "The program aborted itself over the CUDA error in this log.")
says(facts.OptimisedBuild, lambda _: "Values are <optimized out>, so this is an optimised build.")
says(facts.SourceChanged, lambda _: "The source has changed since the build, so the line may be off.")
says(
    facts.ManagedMemoryTouched,
    lambda touch: f"A host thread made an invalid access to managed memory{touch.place.phrase}",
)
says(facts.KernelHoldsManagedMemory, lambda _: "On this GPU, the host may not touch it while a kernel is running.")
says(facts.GpuStopped, _gpu_stopped)
says(facts.KernelTrapped, lambda trap: f"A kernel trapped{trap.place.phrase}, as __trap() or a time-out in it does")
says(
    facts.FocusMayBeInnocent,
    lambda focus: f"The focus was on thread {focus.thread}. The GPU blames a whole warp, so that lane may be innocent.",
)
says(facts.HaltedAt, lambda halted: f"The warp halted{halted.place.phrase}.")
says(facts.ThreadsByPlace, _by_place)
says(facts.KernelRuns, _kernel_runs)
says(facts.NcclKernelWaits, lambda _: "An NCCL kernel that does not end is waiting for its peers.")
advises(facts.DebugTheHost, always("Rebuild with -O0 -g, and run it again: cudaview ./app"))
advises(facts.DebugTheKernel, always("To see every lane: cudaview ./app"))
advises(facts.ListKernels, always("To see what the GPU runs, type `info cuda kernels` there. Or: cudaview attach PID"))
advises(facts.SynchroniseFirst, always("Call cudaDeviceSynchronize() before that line."))
advises(facts.LookAtOtherRanks, always("Look for the rank that is elsewhere. For each one: py-spy dump --pid PID"))

says(facts.BackendLoggedError, lambda error: f"The back end logged an error: {error.text}")
says(facts.LaterBackendErrors, lambda later: f"{counted(later.count, 'later error')} may only be its teardown.")
says(facts.BackendErrorsOutlived, _outlived)
says(facts.BackendLastSaid, lambda last: f"The back end's last record is: {last.text or 'empty'}")
says(facts.BackendRecords, lambda log: f"{counted(log.records, 'record')} over {log.seconds:,.0f} s.")
says(facts.BackendWaited, _waited)
says(
    facts.StopsForEachFunction,
    lambda stops: f"cuda-gdb stops the GPU for each of {counted(stops.functions, 'function')} as it loads",
)
says(
    facts.LoadedLazily,
    lambda loads: (
        f"{counted(loads.functions, 'function')} were loaded lazily, with {loads.suspends:,} suspends and "
        f"{loads.resumes:,} resumes of the GPU."
    ),
)
says(
    facts.LazyLoadingIsSlow,
    lambda _: "Lazy loading is the likely cause of the slowness, since most of the time passes among those loads.",
)
shows(facts.BackendTimeline, _timeline)
advises(
    facts.LoadEagerly,
    always(
        "Try CUDA_MODULE_LOADING=EAGER. Its cost is that every module loads at the start, "
        "which takes time and GPU memory."
    ),
)
