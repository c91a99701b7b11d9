"""The zoo's truth must be true. Each claim of a planting is checked here by an experiment on the interpreter."""

import random
import re
from dataclasses import replace

import pytest

from cudaview.emulator.memory import FaultedLoad
from tests.rig import zoo
from tests.rig.zoo import Variation
from tests.rig.zoo.crashing import HEAP, PATIENCE, launched
from tests.rig.zoo.placement import Placement
from tests.rig.zoo.planting import ILLEGAL, Table

every_bug = pytest.mark.parametrize("bug", zoo.BUGS.values(), ids=zoo.BUGS)
LOADED = {name: bug for name, bug in zoo.BUGS.items() if bug.index_from}


def placed(bug, seed=0, pooled=False):
    return Placement(bug, HEAP, random.Random(seed), pooled)


def faults_of_every_warp(placement):
    """Each warp's first fault, when no fault stops the others."""
    gpu, faults = launched(placement, Variation()), {}
    for _ in range(PATIENCE):
        if not gpu.advance(list(gpu.warps.values())):
            break
        faults |= {(warp.block.index, warp.position): warp.fault for warp in gpu.warps.values() if warp.fault}
    return faults


@every_bug
def test_every_warp_faults_on_the_marked_line(bug):
    """A header's line may be inside the user's, and Triton puts a load up to four lines late."""
    marked = bug.path.read_text().splitlines()[bug.line - 1]
    for arch in [bug.arch] if bug.is_triton else ["sm_80", "sm_90", "sm_100"]:
        built = bug if arch == bug.arch else replace(bug, arch=arch)
        instructions = [built.build().cubin.code[fault.pc] for fault in faults_of_every_warp(placed(built)).values()]
        assert instructions
        for at in instructions:
            slack = 4 if bug.is_triton and "LDG." in at.text else 0
            in_header = at.file.endswith(".hpp") and re.search("atomic|__ldg", marked)
            assert in_header or 0 <= at.line - bug.line <= slack, (arch, at)


@every_bug
def test_the_bad_address_moves_with_its_argument_and_no_real_page_holds_it(bug):
    offsets = []
    for placement in (placed(bug, 1), placed(bug, 2, pooled=True)):
        faults = faults_of_every_warp(placement).values()
        guilty = [at for fault in faults for lane, at in fault.addresses.items() if fault.guilty >> lane & 1]
        base = placement.value(bug.member(bug.pointer)[1]) if bug.pointer else 0
        offsets.append(sorted(address - base for address in guilty))
        if bug.finding == ILLEGAL:
            assert not any(0 <= at - mapping.start < mapping.size for at in guilty for mapping in placement.mappings)
    assert offsets[0] == offsets[1]


@pytest.mark.parametrize("bug", LOADED.values(), ids=LOADED)
def test_mending_the_element_that_gave_the_index_mends_the_bug(bug):
    placement, source = placed(bug), bug.member(bug.index_from.name)[1]
    gpu = launched(placement, Variation())
    size = 8 if isinstance(source, Table) else source.size // source.count
    first = gpu.view(placement.value(source), size)
    gpu.view(placement.value(source) + size * bug.index_from.index, size)[:] = first
    assert not gpu.run(PATIENCE)
    assert (gpu.faults, gpu.warps) == ([], {})


@every_bug
def test_every_variation_gives_a_dump_that_agrees_with_its_truth(bug, tmp_path):
    for seed in range(4):
        dump, truth, variation, _ = zoo.crash(bug, Variation.drawn(seed * 100 + len(bug.name)))
        warps = [(block.sm, warp) for block in dump.blocks for warp in block.warps.values()]
        marked = [
            (sm, warp.slot)
            for sm, warp in warps
            if warp.lanes and (warp.error_pc or warp.broken or any(lane.exception for lane in warp.lanes.values()))
        ]
        assert sorted(marked) == sorted((warp.sm, warp.slot) for warp in truth.warps if not warp.exited)
        assert 1 <= len(truth.warps) <= variation.most_faults
    dump.write(tmp_path / "core")


def halted(name, **varied):
    """The faulted warp as its dump has it, and the truth about it."""
    dump, truth, *_ = zoo.crash(zoo.BUGS[name], Variation(**varied))
    (warp,) = [warp for block in dump.blocks for warp in block.warps.values() if warp.error_pc]
    return warp, truth.warps[0], dump.cubin


def test_the_halt_is_on_the_fault_or_after_it_or_earlier_in_a_loop():
    def distance(gap):
        warp, fault, _ = halted("grid_stride", gap=gap)
        return (warp.lanes[0].pc - fault.pc) // 16

    assert [distance(0), distance(1), distance(2)] == [0, 1, 2]
    assert min(map(distance, range(3, 30))) < 0


def test_a_faulted_load_may_or_may_not_overwrite_its_address():
    def upper_word(lane, **varied):
        warp, fault, cubin = halted("own_register", **varied)
        assert cubin.code[fault.pc].text == "LDG.E.U8 R5, desc[UR4][R4.64]"
        return warp.lanes[lane].regs[5] == fault.addresses[lane] >> 32

    survives = {rule: (upper_word(0, faulted_load=rule), upper_word(3, faulted_load=rule)) for rule in FaultedLoad}
    assert list(survives.values()) == [(True, True), (False, True), (False, False), (False, False)]
    assert upper_word(3, faulted_load=FaultedLoad.JUNK, gap=0)


def test_an_elected_lane_has_company_again_by_the_halt():
    warp, fault, _ = halted("elected_lane", gap=50)
    assert (list(fault.addresses), warp.active) == ([0], 0xFFFFFFFF)
