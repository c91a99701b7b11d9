"""Words for a run as a whole: how far it came, how its log ends, and what belongs to another."""

from __future__ import annotations

import re

from cudaview.model.facts import runs as facts
from cudaview.model.logs.tail import Sign, Unit
from cudaview.report.wording import Face, TextBlock, advises, always, instruction, says, shows
from cudaview.text import counted, duration_in_words, size_in_words, time_in_words

_WIDEST = 200  # characters of a quoted line
_SWITCH = re.compile(r"\b[A-Z][A-Z\d_]{4,}=[\w:]+|--enforce-eager")


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 1]}…"


def _position(sign: Sign) -> str:
    count = f"{sign.reached:.12g}" + (f" of {sign.total}" if sign.total else "")
    if sign.unit is Unit.BAR:
        return f"{count} in a progress bar" + (f" ({sign.label.strip()})" if sign.label else "")
    return f"{sign.unit.value} {count}"


def _reached(reached: facts.Reached) -> str:
    sign = reached.sign
    loss = "" if sign.loss is None else f", with a loss of {sign.loss:g}"
    return f"The last progress that it shows is {_position(sign)}{loss}, on line {sign.line.number:,}."


def _stalled(stall: facts.Stalled) -> str:
    return (
        f"It had stalled: after {time_in_words(str(stall.since))} it logged no progress for "
        f"{duration_in_words(stall.seconds)}, where it had done so every {duration_in_words(stall.usual)}."
    )


def _no_ending(none: facts.NoEnding) -> str:
    time = f" at {time_in_words(str(none.last.time))}," if none.last.time else ""
    return f"{none.name or 'The log'} stops at line {none.last.number:,},{time} and does not say how the run ended"


def _of_another_time(other: facts.OfAnotherTime) -> str:
    side = "before" if other.seconds < 0 else "after"
    return f"It was logged {duration_in_words(abs(other.seconds))} {side} this run, so it is not what ended it."


def _of_another_process(other: facts.OfAnotherProcess) -> str:
    what = "on another host" if other.is_on_another_host else "of another process"
    return (
        f"It is {what} than the job's error, and no time ties the two. In a container, the job's own would differ too."
    )


def _not_finite(loss: facts.LossNotFinite) -> str:
    bad = loss.divergence.first_bad
    return f"The loss is {bad.loss} at {_position(bad)}, on line {bad.line.number:,}, and is never finite again"


def _bad_result(bad: facts.ResultIsBad) -> str:
    result = bad.result
    if result.count is None:
        step = "" if result.step is None else f" at iteration {result.step}"
        return f"The program's own check found a NaN or an Inf{step}"
    size = f" at a size of {size_in_words(result.size)}" if result.size else ""
    return f"A collective gave {counted(result.count, 'wrong value') if result.count else 'wrong values'}{size}"


def _bad_result_means(means: facts.WhatBadResultMeans) -> str:
    if means.result.count is not None:
        return (
            "Data is corrupted on its way between GPUs. nccl-tests says `out of bounds` of values, and not addresses."
        )
    if means.result.is_repeatable:
        return "It came again on the same GPU, so it is in the data or the code, or that GPU always errs so."
    return "It did not come again on the same GPU, which points at the hardware or at a race."


def _act_on_bad_result(act: facts.ActOnBadResult, face: Face) -> str:
    if act.result.count is not None:
        return "Suspect the network or its plugin. Run it on one node, and then over both with: NCCL_NET=Socket COMMAND"
    return "Run that iteration from the last checkpoint on another node. If it comes there too, look at that batch."


def _numbered(shown: facts.NumberedLines) -> TextBlock:
    width = len(str(shown.lines[-1].number))
    return TextBlock(shown.title, tuple(f"{line.number:>{width}}  {_cut(line.text.rstrip())}" for line in shown.lines))


def _untried(untried: facts.Untried, face: Face) -> str:
    kept, tried = [], dict[str, None]()
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", instruction(untried.advice, face)):
        switches = _SWITCH.findall(sentence)
        if switches and untried.switches.issuperset(switches):
            tried |= dict.fromkeys(switches)
        else:
            kept.append(sentence)
    done = f"The log shows that it already ran with {' and '.join(tried)}." if tried else ""
    return " ".join(kept) if kept else done


says(facts.Finished, lambda _: "The run finished")
says(facts.Serving, lambda _: "The server is up where its log ends")
says(facts.NoEnding, _no_ending)
says(
    facts.MayStillRun,
    lambda _: "It may still run or hang, it may have ended without a word, or its ending may be in another file.",
)
says(facts.LineSays, lambda said: f"Line {said.line.number:,} says: {_cut(said.line.text.strip())}")
says(facts.Reached, _reached)
says(facts.Stalled, _stalled)
says(facts.WentOn, lambda on: f"The job went on after it, as line {on.line.number:,} shows, so it ended nothing.")
says(facts.NoCauseKnown, lambda _: "cudaview knows no cause for it. The lines below came before it, and may hold one.")
says(
    facts.OfEarlierRun,
    lambda run: (
        f"This is from {f'run {run.attempt} of the log' if run.attempt else 'an earlier job'}, and not the last."
    ),
)
says(facts.OfLastRun, lambda run: f"The log holds {run.runs} runs or attempts, and this is from the last.")
says(facts.OfAnotherTime, _of_another_time)
says(facts.OfAnotherProcess, _of_another_process)
says(facts.LossNotFinite, _not_finite)
says(facts.LastFinite, lambda last: f"It was last finite at {_position(last.sign)}: {last.sign.loss:g}.")
says(facts.ResultIsBad, _bad_result)
says(facts.WhatBadResultMeans, _bad_result_means)
shows(facts.NumberedLines, _numbered)
advises(facts.SnapIfItRuns, always("If it still runs, see where it is, without harm to it: cudaview snap PID"))
advises(facts.FindTheStall, always("More time would not help. Run it again, and when it stalls: cudaview snap PID"))
advises(
    facts.FindTheNan,
    always(
        "Resume from a checkpoint before that step, with torch.autograd.set_detect_anomaly(True). "
        "If the gradient's norm grew first, clip it or lower the learning rate."
    ),
)
advises(facts.ActOnBadResult, _act_on_bad_result)
advises(facts.Untried, _untried)
