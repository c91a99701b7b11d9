"""No input crashes a reader or makes a pattern quadratic."""

import io
import random

import pytest

from cudaview.logs import stream
from cudaview.report import keys
from tests.logs import test_collectives as ranks
from tests.logs.forms import findings_in
from tests.rig.toolchain import DATA

TEXTS = [path.read_text() for path in sorted((DATA / "logs").glob("**/*.log"))]
TEXTS += [ranks.timeout(1, **ranks.GATHER), ranks.signal(2, 49, 49), ranks.failure(2, "KeyError: 'x'")]
LINES = [line for text in TEXTS for line in text.splitlines()]
FILLERS = [" ", "<", "a<b, ", "(", "[", ":1", "1,", "0", "=", "x", "a.", "> ", "[rank1]: ", "#1 ", ") at ", "] a", "/"]
FILLERS += ["0x1 in ", "CUDA ", "CUDA error ", 'File "', "a[", "gloo ", "1 GiB ", "a.cu ", "Error: ", "\\n", "\n"]


def worded(text):
    return [keys.of_finding(finding) for finding in findings_in(stream.blocks(io.BytesIO(text.encode())))]


def damaged(text, rng):
    for _ in range(rng.randrange(1, 6)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 1, 3, 40])
        other = rng.choice(LINES)
        insert = rng.choice(
            ["", rng.choice(FILLERS), "9" * rng.choice([1, 25, 5000]), other[rng.randrange(len(other) + 1) :], "\0é²٣"]
        )
        text = text[:start] + insert + text[end:]
    return text


def test_damaged_and_shuffled_logs_are_read():
    rng, found = random.Random(1), 0
    for _ in range(1500):
        text = damaged("\n".join(rng.sample(TEXTS, 2)) if rng.random() < 0.7 else "\n".join(rng.sample(LINES, 20)), rng)
        findings = worded(text)
        assert all(finding["summary"] for finding in findings), text
        found += bool(findings)
    assert found > 1400


def test_a_log_that_is_cut_anywhere_is_read():
    rng = random.Random(2)
    for text in TEXTS:
        for cut in rng.sample(range(len(text)), 12):
            assert all(finding["summary"] for finding in worded(text[:cut]) + worded(text[cut:]))


@pytest.mark.parametrize("filler", FILLERS)
def test_no_input_makes_a_pattern_quadratic(filler):
    """Each of these would take many minutes if one were, and the suite's time limit would end it."""
    rng = random.Random(filler)
    for line in rng.sample(LINES, 4):
        at = rng.randrange(len(line) + 1)
        opening = (
            '(cuda-gdb) received signal SIGSEGV, Fault.\nTraceback (most recent call last):\n  File "a", line 1, in f'
        )
        assert worded(f"{opening}\n{line[:at]}{filler * (150_000 // len(filler))}{line[at:]}\n")


def test_a_log_of_all_different_errors_has_a_bounded_report():
    lines = [f"[rank{n}]: CUDA error at a.cu:{n + 1} code=1(cudaErrorInvalidValue)" for n in range(3000)]
    findings = worded("\n".join(lines))
    assert len(findings) == 501 and findings[-1]["id"] == "more-reports"
