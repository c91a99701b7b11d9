"""States that invite a false claim: of an overflow, a variable's name, an element, or a lane."""

import pytest

from cudaview.binary.signatures import loaded_into
from cudaview.emulator.memory import FaultedLoad
from tests.rig import scoring, zoo
from tests.rig.zoo import Bug, Variation
from tests.rig.zoo.planting import Buffer, Element, indices, integer

FLAGS = (Buffer("flags", "i4", 128), integer("n", 128))


def planted(name, out, data, ids, *others, arch="sm_90", grid=1, block=32):
    (element,) = ids.planted
    arguments = (Buffer("out", out, 128), Buffer("data", data, 5376), ids, *others)
    return Bug(
        name, "lookalikes.cu", name, arch, grid, block, arguments, "data", "index-loaded", Element("ids", element)
    )


def truly_told(bug, variation, folder):
    crash = zoo.crash(bug, variation)
    finding = scoring.explained(crash, folder).findings[0]
    assert not scoring.marked(finding, crash.truth).false
    return finding


def test_a_negative_index_whose_top_bits_are_lost_is_no_overflow(tmp_path):
    ids = indices("ids", 128, 100, -3_000_001)
    bug = planted("negative_word", "i1", "i1", ids, *FLAGS, arch="sm_100", grid=2, block=64)
    assert truly_told(bug, Variation(), tmp_path).cause == "index-loaded"


def test_the_lower_word_of_64_bit_arithmetic_is_no_overflow(tmp_path):
    bug = planted("wide_remainder", "f8", "f8", indices("ids", 128, 99, 9_000_000), *FLAGS, arch="sm_80")
    assert truly_told(bug, Variation(kept="everything"), tmp_path).cause == "index-loaded"


def test_nor_is_the_lower_word_of_a_negative_index(tmp_path):
    bug = planted("wide_product", "i1", "i1", indices("ids", 128, 93, -7_000_000, "i8"), *FLAGS, arch="sm_80")
    assert truly_told(bug, Variation(kept="everything"), tmp_path).cause == "index-loaded"


def test_data_that_some_lanes_have_loaded_since_is_not_taken_for_their_address(tmp_path):
    bug = planted("some_reload", "V8", "V8", indices("ids", 128, 116, 9_000_000, "u8"), *FLAGS, integer("width", 1))
    assert truly_told(bug, Variation(gap=63, faulted_load=FaultedLoad.NOTHING), tmp_path).access.name == "data"


def test_the_size_of_a_struct_is_said_to_be_inferred(tmp_path):
    finding = truly_told(planted("one_body", "f4", "V24", indices("ids", 32, 5, 900_000)), Variation(), tmp_path)
    assert finding.access.element == 900_000
    assert "An element is taken to be 24 bytes, the step of the index." in finding.inferred


def test_a_row_of_structs_is_not_taken_for_one(tmp_path):
    ids = indices("ids", 32, 5, 900_000, "i8")
    finding = truly_told(planted("row_of_bodies", "f4", "V24", ids), Variation(), tmp_path)
    assert (finding.lanes, finding.access.element) == ((5,), None)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("    const int64_t slot = ids[blockIdx.x * n + f(i)];  // of this token", "slot"),
        ("int row = __ldg(&ids[i]);", "row"),
        ("    slot = tl.load(ids + tl.program_id(0), mask=(i < n)).to(tl.int64)  # may be -1", "slot"),
        ("    auto position = ids[i] * 4 + i % 4;", ""),
        ("    start = tl.load(ids + batch) * stride", ""),
        ("    int row = other_ids[i];", ""),
    ],
)
def test_a_variable_names_a_load_only_if_it_holds_just_that(line, name):
    assert loaded_into(line, "ids") == name
