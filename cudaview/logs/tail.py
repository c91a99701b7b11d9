"""Walks back from the end of a log, for lines with the shape of a failure or of a finish, whoever printed them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from cudaview.logs.lines import without_numbers
from cudaview.logs.progress import Series
from cudaview.logs.times import time_in
from cudaview.logs.window import Window, searcher
from cudaview.model.logs.tail import Line, Tail
from cudaview.model.times import Stamp

_REACH = 1 << 16  # bytes
_MOST_LINES, _MOST_SUSPECTS, _MOST_FRAMES, _LAST, _NEAR_THE_END = 400, 30, 12, 5, 3

_FATAL = re.compile(
    r"error while loading shared libraries|symbol lookup error|can't open file|An error occurred in MPI_|MPI_ABORT was"
    r"|^\s*(?:Error|FATAL(?: ERROR)?|Fatal [eE]rror|panic): \S|^(?:\w{1,60}\.){0,9}[A-Z]\w{1,60}Error: \S"
    r"|^\s*[\w./-]{1,200}(?: [a-z]{1,20})?: error: (?!\*\*\*)|: No module named \S"
    r"|\b(?:python[\d.]{0,5}|torchrun|nvcc|srun|mpirun|accelerate|deepspeed|vllm): (?:command )?not found"
    r"|: line \d{1,9}: \S{1,300}: (?:No such file or directory|Permission denied)$|execve\(\): "
    r"|double free or corruption|(?:free|malloc|munmap_chunk)\(\): (?:invalid|corrupted|unaligned)"
    r"|stack smashing detected|terminate called (?:without|recursively)|\[(?:FATAL|CRITICAL)\]"
    r"|version `\w{1,20}_[\d.]{1,12}' not found|(?:error loading|failed to load) model"
    r"|^\s*g?make(?:\[\d\])?: \*\*\* |ERROR: (?:Could not|Failed|No matching)"
)
_ERROR = re.compile(
    r"(?i)(?<![\w/.=-])(?:error|fatal|failed|failure|cannot|could not|unable to|aborting)(?![\w/=-])|\b[EF]\d{4} "
)
_WARNING = re.compile(r"\bWARN(?:ING)?\b|\b[wW]arning:|\d: W \w")
_INFO = re.compile(r"INFO|\d: I \w")
_WORDS = searcher(
    ("error", "fatal", "fail", "cannot", "can't", "could not", "unable", "abort", "warn", "not found", "no such",
     "denied", "no module", "free", "malloc", "chunk()", "smashing", "terminate", "critical", "panic", "***", "execve")
)  # fmt: skip
_FRAME = re.compile(
    r"(?:^|\] )\s*(?:(?:frame )?#\d{1,3}:? |\[ ?\d{1,3}\] |\d{1,3} {1,9}(?:0x|\S{0,300}\(\S{0,300}\+0x)"
    r"|(?:PC: )?@ {1,9}0x)|^\s*/\S{1,300}\(\S{0,600}\) ?\[0x"
)
_FRAME_WORDS = searcher(["0x"])
_ABORTS = re.compile(r"abort\b")
# What is printed after any ending, by launchers, libraries, gdb and Python itself.
_ROUTINE = re.compile(
    r"^[\W_]*$|^\s*(?:wandb:|srun:|warnings\.warn|File \"|raise |\[\S{1,80}\] \*\*\*  ?(?!An error))|slurmstepd"
    r"|Warning: resource_tracker|NCCL (?:INFO|TRACE)|UCX  DEBUG|destroy_process_group|HYDRA_FULL_ERROR"
    r"|(?:User|Future|Deprecation)Warning|torch[./]distributed[./]elastic|ChildFailedError|error_file"
    r"|To enable traceback|(?:observed failure\)|Failures):|^\s*\S{1,300} FAILED$|Exception raised from|sigkill_handler"
    r"|^\[(?:New LWP|Inferior) |libthread_db|/sysdeps/"
)
_SURE_FINISH = re.compile(
    r"exits successfully|train_runtime|Avg bus bandwidth|`Trainer\.fit` stopped"
    r"|^=+ \d{1,9} passed(?!.*(?:failed|error))|\[after training is done\]|Deactivated successfully"
    r"|(?i:training (?:is |has )?(?:completed?|finished|done)\b(?! (?:for )?epoch))|Successfully completed\."
)
_FINISH = re.compile(
    r"(?i)^\W{0,40}(?:all )?(?:done|finished|completed?|success)\W{0,40}$|Destroy COMPLETE"
    r"|\b(?:job|run|script|evaluation|benchmark|inference) (?:has )?(?:finished|completed?|done|ended)\b"
    r"|\b(?:finished|completed) (?:successfully|training)|\btotal (?:run ?|training |elapsed )?time\b"
    r"|\b(?:results?|weights|predictions) (?:are |were )?(?:saved|written) (?:to|in|at)\b"
    r"|^sys\s+\d{1,9}m[\d.]{1,9}s$"  # the shell's `time`
    r"|\bexit(?:ed with)? (?:code|status):? 0\b|\bfinal (?:test )?(?:accuracy|results?|score)"
)
_NOT_FINISHED = re.compile(r"(?i)fail|error|\b(?:code|status):? [1-9]|epoch \d|\bnot\b")
_OF_KERNEL = re.compile(
    r"^\[ {0,9}\d{1,9}\.\d{6}\] (?!\[)|^\[[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d [\d:]{8} \d{4}\]| kernel: |NVRM: "
)


def tail_of(window: Window, head: Window, series: Series, start: int) -> Tail:
    """Sums up the end of the run that starts at an offset. `head` holds its first lines."""
    window = window.part(max(0, start - window.offset))
    starts = [
        start for start in islice(window.starts_backwards(), _MOST_LINES) if window.text[start : start + 1] != b"\n"
    ]
    last = [*islice((line for line in map(window.line, starts) if line.text.strip()), _LAST)]
    spoken = [*islice(filter(_says_something, map(window.line, starts)), _NEAR_THE_END + _LAST)]
    sure = next((line for line in spoken if _SURE_FINISH.search(line.text)), None)
    finishes = (line for line in (*spoken[:_NEAR_THE_END], *last) if _FINISH.search(line.text[:300]))
    divergence, frames = series.divergence, _first_backtrace(window)
    suspects = tuple(reversed([*islice(_suspects(window, head), _MOST_SUSPECTS)]))
    fatal = next((line for line in reversed(spoken[:_NEAR_THE_END]) if _FATAL.search(line.text[:600])), None)
    if (
        not fatal
        and any(_ABORTS.search(frame.text) for frame in frames)
        and all(line.at < frames[0].at for line in spoken)
    ):
        fatal = next((line for line in spoken if line in suspects), None)
    return Tail(
        last=tuple(reversed(last)),
        signs=series.since(start),
        suspects=suspects,
        fatal=fatal,
        frames=frames,
        finish=sure or next((line for line in finishes if not _NOT_FINISHED.search(line.text)), None),
        is_sure_finish=bool(sure),
        divergence=divergence if divergence and divergence.first_bad.line.at >= start else None,
        began=_first_time(map(head.raw, islice(head.starts_from(0), _MOST_LINES))),
        ended=_first_time(map(window.raw, starts)),
        is_kernels=bool(starts) and all(_OF_KERNEL.search(window.raw(start)) for start in starts[:_LAST]),
    )


def _says_something(line: Line) -> bool:
    return not (_ROUTINE.search(line.text[:600]) or _FRAME.search(line.text[:600]))


def _first_time(lines: Iterable[str]) -> Stamp | None:
    return next((time for line in lines if (time := time_in(line)) and not _OF_KERNEL.search(line)), None)


def _suspects(window: Window, head: Window) -> Iterator[Line]:
    """Gives one line of each print statement, the last first. A warning counts only if it is new."""
    shapes = set()
    for start in islice(window.having(_WORDS, _REACH), _MOST_LINES):
        raw = window.raw(start)[:600]
        if (shape := without_numbers(raw)) in shapes:
            continue
        shapes.add(shape)
        line = window.line(start)
        text = line.text[:600]
        if not _says_something(line) or text.startswith("    "):
            continue
        if _WARNING.search(raw):
            if _is_new(line, window, head):
                yield line
        elif _FATAL.search(text) or (_ERROR.search(text) and not _INFO.search(raw)):
            yield line


def _is_new(warning: Line, window: Window, head: Window) -> bool:
    words = max(re.split(r"\d+", warning.text[:300]), key=len).encode()
    is_in_head = words in head.text[: max(0, warning.at - _REACH // 16 - head.offset)]
    return not (is_in_head or words in window.text[: max(0, warning.at - _REACH // 16 - window.offset)])


def _first_backtrace(window: Window) -> tuple[Line, ...]:
    frames = [
        start
        for start in islice(window.having(_FRAME_WORDS, _REACH), _MOST_LINES)
        if _FRAME.search(window.line(start).text)
    ]
    return tuple(map(window.line, frames[::-1][:_MOST_FRAMES]))
