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
        (["1", "2"], "2 values", {}),
        (["1", "3", "5"], "stride +2", {}),
        (["0.5", "1.5", "2.50001"], "stride +1", {}),
        (["0.5", "1.5", "2.51"], "3 values", {}),
        (["0", "100000", "200001"], "3 values", {}),
        (["1", "2", "4", "8"], "4 values", {}),
        (["1", "2", "4", "8", "16"], "1 to 16", {}),
        ([hex(1 << n) for n in range(5)], "0x1 to 0x10", {}),
        (["a", "b", "c", "d", "e", "1"], "6 values", {}),
        (["x" * 25], "x" * 24, {}),
        (["5", "5", "6"], "2 values", {}),
        (["5", "5", "5", "6"], "uniform 5, 1 outlier", {3: "outlier"}),
        (["0", "0", "1", "65"], "3 values", {}),
        (["0", "0", "1", "66"], "2 values, 1 outlier", {3: "outlier"}),
        (["-65", "0", "1", "1"], "2 values, 1 outlier", {0: "outlier"}),
        (["5"] * 14 + ["6", "7"], "uniform 5, 2 outliers", {14: "outlier", 15: "outlier"}),
        (["5"] * 13 + ["6", "7"], "3 values", {}),
        (["<optimized out>"] * 32, "no values", {}),
    ],
)
def test_patterns(values, words, marks):
    found = pattern({lane: Variable("x", text) for lane, text in enumerate(values)})
    assert (found.words, found.marks) == (words, marks)


@pytest.mark.parametrize(
    ("values", "bars"), [([10, 11, 12, 13, 14, 15, 16, 17], "▁▂▃▄▅▆▇█"), ([3, 3, 3, 3], "▄▄▄▄"), ([3, 3, 9, 3], "▄▄!▄")]
)
def test_the_sparkline(values, bars):
    line = pattern({lane: Variable("x", str(value)) for lane, value in enumerate(values)}).sparkline
    assert "".join(line[lane] for lane in sorted(line)) == bars
