"""Which addresses are called bad, and on what ground, at the edge of each rule."""

from dataclasses import replace

import pytest

from cudaview.analysis.faults.addresses import MOST_MEMORY, NULL_PAGES, AddressCheck
from cudaview.analysis.faults.provenance.memory import PAGE, SMALLEST_PAGE, WINDOW, MemoryProbe
from cudaview.analysis.faults.provenance.recovery import Address, Execution
from cudaview.binary.sass.accesses import Access
from cudaview.model.facts import lanes as facts
from cudaview.model.gpu import LaneSeat
from cudaview.model.state import Buffer, Lack, Unknown, Windows
from tests.rig.made_state import NOT_CAPTURED, MadeState

DATA, SHARED, LOCAL, UPPER = 0x7F00_1240_0000, 0x7F3B_0000_0000, 0x7F3C_0000_0000, 0xFFFFFFFF << 32
FOUR_KIB, NEAR = [Buffer(DATA, 4096)], [DATA + 4 * lane for lane in range(15)]
LANE = LaneSeat(0, 0, 0, 0, 0)


def probe(buffers=NOT_CAPTURED, shared_size=4096, contents=None):
    windows = Windows(shared_size, SHARED, LOCAL)
    return MemoryProbe(MadeState([], [], buffers=buffers, shared=windows, contents=contents or {}), LANE)


def judged(addresses, space="global", has_faulted=True, doubtful=(), memory=None, **fields):
    """The lanes that are blamed, and the kind of each claim, with its ground or its obstacle."""
    check = AddressCheck(Access("reads", 4, space, (), 0), False, memory or probe(), False, pointer=DATA)
    by_lane = {lane: at if isinstance(at, Address) else Address(at) for lane, at in enumerate(addresses)}
    bad = replace(check, **fields)(Execution(by_lane, frozenset(doubtful), None), has_faulted)
    details = (getattr(fact, "ground", None) or getattr(fact, "obstacle", None) or fact for fact, _ in bad.claims)
    names = " ".join(getattr(detail, "name", type(detail).__name__) for detail in details)
    return list(bad.lanes), names + " clear" * bad.clears_all


@pytest.mark.parametrize(
    ("addresses", "options", "lanes", "why"),
    [
        ([DATA], {}, [0], "ONLY_LANE"),
        ([DATA], {"has_faulted": False}, [], ""),
        ([DATA, DATA + SMALLEST_PAGE - 4], {}, [0, 1], "ONE_PAGE"),
        ([DATA, DATA + 4, DATA + 8], {"limits": (DATA + 4,)}, [1, 2], "PAST_A_COUNT"),
        ([DATA, DATA + 4, DATA + 8], {"limits": (DATA + 4, DATA + 8, DATA + 12)}, [2], "PAST_A_COUNT"),
        ([DATA, DATA + 4, DATA + 8], {"limits": (DATA,)}, [0, 1, 2], "ONE_PAGE"),
        ([DATA, DATA + SMALLEST_PAGE], {}, [1], "FARTHEST"),
        ([DATA, DATA + SMALLEST_PAGE], {"has_faulted": False}, [], ""),
        ([DATA, DATA + PAGE, DATA + PAGE + 2 * SMALLEST_PAGE], {}, [1, 2], "FARTHEST"),
        ([DATA, DATA + PAGE, DATA + 2 * PAGE], {}, [2], "FARTHEST"),
        ([DATA, DATA + PAGE, DATA + 2 * PAGE], {"first_bad": DATA + PAGE}, [1, 2], "FARTHEST"),
        ([DATA, DATA - PAGE], {}, [1], "FARTHEST"),
        ([DATA - PAGE, DATA + PAGE], {}, [], "BoundsUnknown"),
        ([DATA, DATA + SMALLEST_PAGE], {"pointer": None}, [0, 1], "FARTHEST"),
        ([DATA, DATA + PAGE], {"pointer": None}, [], "BoundsUnknown"),
        ([DATA, DATA - PAGE - 4], {}, [1], "FAR_OUT"),
        ([DATA, DATA + MOST_MEMORY], {}, [1], "FAR_OUT"),
        ([DATA, DATA + MOST_MEMORY - 4], {}, [1], "FARTHEST"),
        ([DATA, DATA + (1 << 38)], {"has_faulted": False}, [1], "FAR_OUT"),
        ([DATA, DATA + (1 << 38) - 4], {"has_faulted": False}, [], ""),
        ([*NEAR, DATA + PAGE + 4], {}, [15], "STANDS_APART"),
        ([*NEAR, DATA + PAGE], {"has_faulted": False}, [], ""),
        ([*(at + (1 << 30) for at in NEAR), DATA], {"has_faulted": False}, [], ""),
        ([*NEAR, DATA + (1 << 20) + 256], {"pointer": None}, [15], "STANDS_APART"),
        ([*NEAR, DATA + (1 << 20) - 256], {"pointer": None, "has_faulted": False}, [], ""),
        ([*NEAR, DATA - PAGE + 128], {"pointer": None}, [15], "STANDS_APART"),
        ([*NEAR, DATA - PAGE + 256], {"pointer": None}, [], "BoundsUnknown"),
        ([DATA, Address(0x1240_0000, UPPER)], {}, [], ""),
        ([DATA, (1 << 16) - 4], {}, [1], ""),
        ([DATA, NULL_PAGES], {}, [1], "FAR_OUT"),
        ([0xFFFF_FFFC, 1 << 32], {"pointer": 0}, [0], ""),
        ([], {}, [], "NO_LANE_RAN clear"),
    ],
)
def test_global_memory_that_was_not_captured(addresses, options, lanes, why):
    assert judged(addresses, **options) == (lanes, why)


@pytest.mark.parametrize(
    ("addresses", "options", "lanes", "why"),
    [
        ([DATA, DATA + 4092], {}, [], "ALL_ALLOCATED clear"),
        ([DATA, DATA + 4094], {}, [1], "OutsideBuffer"),
        ([DATA, DATA + 4096], {"pointer": None}, [1], "OutsideBuffer"),
        ([DATA + 4096], {"pointer": None}, [0], "Unmapped"),
        ([DATA, Address(0x1250_0000, UPPER)], {}, [1], "Unmapped"),
        ([DATA, Address(0x1250_0000, UPPER)], {"pointer": DATA + 8192}, [], ""),
        ([DATA, DATA + 4096], {"doubtful": [1]}, [1], "OutsideBuffer"),
        ([DATA, DATA + 4096], {"doubtful": [1], "has_faulted": False}, [], "MASK_LOST"),
        ([DATA, DATA + 4096, DATA + 8192], {"doubtful": [1, 2]}, [], "MASK_LOST"),
        ([DATA, DATA + 4096, DATA + 8192], {"doubtful": [1]}, [2], "OutsideBuffer"),
        ([Address(DATA, 0xFF), DATA + 4096], {"doubtful": [1]}, [], "MASK_LOST"),
        ([DATA, DATA + 4], {"doubtful": [0, 1]}, [], "ALL_ALLOCATED clear"),
        ([DATA, DATA + 2], {"is_misaligned": True}, [1], "Misaligned"),
        ([DATA, DATA + 4], {"is_misaligned": True}, [], "ALL_ALIGNED clear"),
        ([DATA, Address(DATA, 1)], {"is_misaligned": True}, [], ""),
    ],
)
def test_global_memory_whose_buffers_are_known(addresses, options, lanes, why):
    assert judged(addresses, memory=probe(FOUR_KIB), **options) == (lanes, why)


def test_lanes_that_may_be_masked_can_only_confirm_the_others():
    assert judged([DATA + PAGE, DATA + PAGE + 4, DATA], doubtful=[2]) == ([0, 1], "FARTHEST")


@pytest.mark.parametrize(
    ("space", "addresses", "lanes", "why"),
    [
        ("shared", [0, 4092], [], "BoundsUnknown"),
        ("shared", [0, 4094], [1], "OutsideShared SharedSizeInDoubt"),
        ("shared", [0, 5116], [1], "OutsideShared SharedSizeInDoubt"),
        ("shared", [0, 5117], [1], "OutsideShared"),
        ("shared", [0, 0xFFFFFFFF], [1], "OutsideShared"),
        ("generic", [SHARED, SHARED + WINDOW - 4], [1], "OutsideShared"),
        ("generic", [LOCAL], [0], "ONLY_LANE"),
        ("generic", [LOCAL, LOCAL + 4], [], "BoundsUnknown"),
        ("local", [*range(0x8000, 0x803C, 4), 0xC200], [15], "STANDS_APART"),
        ("local", [*range(0x8000, 0x803C, 4), 0xBF00], [], "BoundsUnknown"),
        ("local", [*range(0x8000, 0x803C, 4), 0], [], "BoundsUnknown"),
        ("local", [*range(WINDOW + 0x8000, WINDOW + 0x803C, 4), 0], [15], "STANDS_APART"),
        ("local", [Address(0, 0xFF)], [], ""),
    ],
)
def test_memory_on_the_chip(space, addresses, lanes, why):
    assert judged(addresses, space) == (lanes, why)


@pytest.mark.parametrize(("size", "reserves", "told"), [(4096, True, (7168, 3072)), (1024, True, (8192, 1024))])
def test_the_shared_memory_that_the_gpu_reserves_is_not_the_blocks(size, reserves, told):
    check = AddressCheck(Access("reads", 4, "shared", (), 0), False, probe(shared_size=size), reserves)
    assert check(Execution({0: Address(8192)}, frozenset(), None), True).claims[0].fact == facts.OutsideShared(*told)


def test_words_are_read_where_the_source_has_them():
    contents, places = {DATA: bytes(range(16)), 0x20: b"\7\0\0\0"}, {0: DATA + 4, 1: DATA + 8, 2: DATA + 8192}
    assert probe(FOUR_KIB, contents=contents).words("generic", places, 2) == {0: 0x0504, 1: 0x0908}
    assert probe(contents=contents).words("global", places, 2) == {}
    assert [probe(contents=contents).words(space, {0: 0x20}, 4) for space in ("shared", "local")] == [{0: 7}, {}]


@pytest.mark.parametrize(("rest_of_page", "words"), [(b"\0", {}), (b"\1", {0: 0})])
def test_a_zero_is_believed_only_in_a_page_that_holds_something_else(rest_of_page, words):
    memory = probe([Buffer(DATA, 3 * 4096)], contents={DATA: b"\1" * 4096 + bytes(4095) + rest_of_page + b"\1" * 4096})
    assert memory.words("global", {0: DATA + 4104}, 4) == words


def test_a_live_gpu_is_probed_only_once_a_read_has_worked_and_not_without_end():
    live = Unknown(Lack.NOT_OFFERED)
    memory, failing = probe(live, contents={DATA: bytes(4096)}), probe(live)
    for each in (memory, failing):
        each.calibrate([DATA])
    assert (memory.mapped([DATA + 4095, DATA + 4096]), failing.mapped([DATA])) == ([True, False], None)
    assert memory.mapped([DATA + page * 4096 for page in range(128)]) and memory.mapped([DATA - 4096]) is None
