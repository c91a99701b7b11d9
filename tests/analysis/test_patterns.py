"""What the values of many lanes have in common."""

import pytest

from cudaview.analysis.patterns import pattern
from cudaview.model.program import Variable


@pytest.mark.parametrize(
    ("values", "words", "marks"),
    [
        (["7"] * 32, "uniform 7", {}),
        ([hex(0x7F0000000000 + 4 * n) for n in range(32)], "stride +4", {}),
        (["0", "1"] * 16, "2 values", {}),
        ([*map(str, range(31)), "536870912"], "stride +1, 1 outlier", {31: "outlier"}),
        (["nan(0x400000)", "-inf", *["0.5"] * 30], "uniform 0.5, 1 NaN, 1 Inf", {0: "NaN", 1: "Inf"}),
        ([str(n * n) for n in range(32)], "0 to 961", {}),
        (["-1.7e308", "1.7e308"] * 16, "2 values", {}),
        (["<optimized out>"] * 32, "no values", {}),
    ],
)
def test_patterns(values, words, marks):
    found = pattern({lane: Variable("x", text) for lane, text in enumerate(values)})
    assert (found.words, found.marks) == (words, marks)
