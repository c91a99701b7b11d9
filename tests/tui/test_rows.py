"""Cutting, scrolling and folding rows, the tabs of a title, and a program's colours."""

import random
import re

import pytest

from cudaview.tui.ansi import Colours
from cudaview.tui.rows import cut, folded, length, plain, scrolled

NUMBERS = ("536870912", "-1.5e+30", "0x7f3900000000", "221,152", "3.25")


@pytest.mark.parametrize(
    ("text", "width", "shown"),
    [
        ("max 536870912", 13, "max 536870912"),
        ("max 536870912", 12, "max …"),
        ("at 0x7f3900000000, far", 10, "at …"),
        ("stride +1", 6, "strid…"),
        ("done      ", 4, "done      "),
        ("漢字漢字", 6, "漢字…"),
    ],
)
def test_a_cut_is_marked(text, width, shown):
    assert plain(cut([(text, "")], width)) == shown


def test_no_width_and_no_scroll_shows_part_of_a_number():
    chance = random.Random(1)
    for _ in range(300):
        text = " ".join(chance.choices([*NUMBERS, "word", "漢"], k=6))
        split = chance.randrange(len(text))
        row, width = [(text[:split], "bold"), (text[split:], "")], chance.randrange(16, 50)
        visible = cut(scrolled(row, chance.randrange(30)), width)
        assert length(visible) <= width or plain(visible).endswith(" ")
        lines = folded(row, width)
        assert "".join(map(plain, lines)) == text and max(map(length, lines)) <= width
        for shown in (visible, *lines):
            assert set(re.findall(r"[-\d][-+.,\w]*", plain(shown))) <= set(NUMBERS), (text, plain(shown))


def test_the_gutter_stays_when_a_row_scrolls():
    assert plain(scrolled([("12 ", "muted"), ("return table[index];", "")], 7, frozen=3)) == "12 …able[index];"


def test_colours_last_from_line_to_line_and_nothing_else_is_obeyed():
    colours = Colours()
    assert colours.row("a\x1b[1;31mb\x1b[K") == [("a", ""), ("b", "bold fore=color(1)")]
    assert colours.row("c\x1b[m\td") == [("c", "bold fore=color(1)"), ("       d", "")]
    assert plain(colours.row("\x1b[2J\x1b]0;title\x07\x1b[38;5m\x1b[999;38;2;1mend")) == "^[[2J^[]0;title^Gend"
