import random

import pytest

from cudaview.mi import console
from cudaview.model.frames import is_library
from cudaview.session.state.output import LONGEST_LINE, MOST_LINES, Output
from cudaview.text import printable, short_name


def test_controls_are_spelled_out():
    assert printable("\x1b]0;x\x07 \x9b \u202e é\x7f") == "^[]0;x^G \\u009b \\u202e é^?"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("ns::buf<19981223ul, 8ul>::push_back", "ns::buf<…>::push_back"),
        ("GPMA<7ul, 1ul>::update(vector<a<b>, c>&)", "GPMA<7ul, 1ul>::update(…)"),
        ("std::operator<< <char, traits<char> >", "std::operator<< <…>"),
        ("f<int>()::{lambda()#1}::operator()", "f<int>()::{lambda()#1}::operator()"),
        ("ptr<some_long_type>::operator->", "ptr<…>::operator->"),
        ("(anonymous namespace)::kernel", "kernel"),
        ("cut<off, and_never_closed", "cut<off, and_never_closed"),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short


def test_output_is_the_same_however_it_is_split():
    data, rng = "é one\r\n10%\r50%\r100%\r\n\r\nlast".encode(), random.Random(1)
    for _ in range(200):
        output, cuts = Output(), sorted(rng.sample(range(len(data)), 6))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            output.feed(data[start:end])
        assert output.lines == ["é one", "100%", "", "last"]


def test_output_is_bounded():
    output = Output()
    output.write("line\n" * (MOST_LINES + 5) + "x" * (3 * LONGEST_LINE))
    assert (len(output.lines), output.dropped, max(map(len, output.lines))) == (MOST_LINES + 1, 7, LONGEST_LINE)


@pytest.mark.parametrize(
    ("lines", "complete"),
    [
        (["print 1"], True),
        (["comm 1"], False),
        (["define f", "if 1", "end"], False),
        (["define f", "if 1", "end", "end"], True),
        (["python print(1)"], True),
        (["python", "if x:", "end"], True),
        (["py"], False),
    ],
)
def test_blocks(lines, complete):
    assert console.is_complete(lines) is complete


@pytest.mark.parametrize(
    ("path", "is_cpythons"),
    [
        ("./Modules/posixmodule.c", True),
        ("Include/internal/pycore_call.h", True),
        ("Modules/solver.c", False),
        ("Include/mesh.h", False),
    ],
)
def test_a_users_folder_may_have_the_name_of_one_of_cpythons(path, is_cpythons):
    assert is_library(path) is is_cpythons
