"""Threads by place, over the ranks of a job."""

from cudaview.analysis.groups import merged
from cudaview.model.census import Group
from cudaview.model.gpu import LaneState
from cudaview.model.program import Place


def at(pc, function="ring()", threads=32, dumps=1):
    return Group(
        threads, LaneState.WAITING, Place(pc, function), (Place(pc + 0x900, "kernel()"),), "kernel", dumps=dumps
    )


def counts(*of_each_dump):
    return [(group.threads, group.dumps) for group in merged(of_each_dump)]


def test_code_without_lines_is_one_row_wherever_each_rank_loaded_it():
    assert counts(*([at((rank << 30) + 0x40)] for rank in range(8))) == [(256, 8)]


def test_a_dump_counts_once_however_many_places_it_has_in_a_function():
    assert counts([at(0x40), at(0x80)], [at(0x1040)]) == [(96, 2)]


def test_reports_of_several_dumps_add_up():
    assert counts([at(0x40, threads=128, dumps=4)], [at(0x1040, threads=64, dumps=2)]) == [(192, 6)]


def test_code_without_a_name_is_not_taken_for_the_same():
    assert counts([at(0x40, "")], [at(0x1040, "")]) == [(32, 1), (32, 1)]


def test_one_dump_keeps_its_places_apart():
    assert counts([at(0x40), at(0x80)], []) == [(32, 1), (32, 1)]
