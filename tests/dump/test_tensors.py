"""Faults in TMA, tensor cores, mbarriers and clusters: their operands, and the causes that fit them."""

import re
import struct

import numpy as np
import pytest

from cudaview.binary.sass.accesses import accesses
from cudaview.binary.sass.operands import parse
from cudaview.binary.sass.semantics.evaluation import evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import Load
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address
from cudaview.binary.sass.tensors import tensor_operation
from cudaview.model.tensor_maps import TensorMap, tensor_map
from tests.rig import libraries
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import BANKS, Block, Lane
from tests.rig.warps import ILLEGAL_INSTRUCTION, MISALIGNED, NEXT, A, all_at, explained, one_block

SHARED, TARGET_NOT_PRESENT = 64 << 10, 18
SOUND = {"shared-target": 0x800, "shared-source": 0x800, "mbarrier": 0x400, "global-source": A, "global-target": A}


def forms(arch="sm_90"):
    return Cubin(libraries.nvcc_file(libraries.SOURCES / "forms.cu", f"{arch}a").read_bytes())


def encoded(address=A, sizes=(4096, 1000), box=(64, 64)):
    """A map of halves with the 128-byte swizzle. The next test holds this layout against ptxas."""
    data = bytearray(128)
    struct.pack_into("<Q2I", data, 0, address, (len(sizes) - 1) << 4 | 6 << 7 | 3 << 13, 2 * sizes[0] // 16)
    struct.pack_into(f"<{len(sizes)}I", data, 32, *(size - 1 for size in sizes))
    struct.pack_into(f"<{len(box)}B", data, 55, *(side - 1 for side in box))
    return bytes(data)


def replaced(code, kernel, data):
    """Runs the code that ptxas gives for a tensormap.replace on a map at 0x480 in shared memory."""
    shared, registers = bytearray(0x480) + data, {"RZ": in_every_lane(0)}

    def read(leaf):
        if isinstance(leaf, Load):
            return in_every_lane(struct.unpack_from("<I", shared, int(evaluate(leaf.address, read)[0]))[0])
        return registers.get(getattr(leaf, "name", ""), in_every_lane(0))

    for at in code.code.values():
        instruction = parse(at.text)
        if at.function == kernel:
            effects = lift(instruction)
            registers |= {step.name: evaluate(step.value, read) for step in (effects.assignments if effects else ())}
            for store in accesses(instruction) if instruction.opcode == "STS" else ():
                start, words = int(evaluate(address(store), read)[0]), instruction.operands[1].span(store.size // 4)
                shared[start : start + store.size] = np.array([registers[name][0] for name in words], "<u4").tobytes()
    return bytes(shared[0x480:])


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_a_tensor_maps_fields_are_where_ptxas_writes_them(arch):
    code, data = forms(arch), bytes(128)
    for field in ("address", "rank", "size", "stride", "box", "type", "swizzle"):
        data = replaced(code, f"map_{field}", data)
    assert tensor_map(data) == TensorMap(0x7F00_0000_1100, "bf16", 2, (1, 1000, 1), (0, 0x3450), (1, 64, 1), 128, True)
    assert not any(tensor_map(replaced(code, f"map_{field}", data)).is_plain for field in ("interleave", "step"))
    five = replaced(code, "map_last_box", encoded(sizes=(8,) * 5, box=(8,) * 5))
    assert tensor_map(five).box == (8, 8, 8, 8, 7)


def faulted(code, pc, exception=ILLEGAL_INSTRUCTION, gap=0, coordinates=(), **values):
    """A warp whose uniform registers give the instruction at `pc` these operands, and sound ones for the rest."""
    values, uniform = SOUND | {role.replace("_", "-"): value for role, value in values.items()}, {}
    coordinates = iter(coordinates)
    for field in tensor_operation(parse(code.code[pc].text)).fields:
        value = next(coordinates, 0) if field.role == "coordinate" else values.get(field.role, 0)
        whole = (value - field.offset) // field.scale << field.shift
        for n, name in enumerate(field.registers):
            uniform[int(name[2:])] = uniform.get(int(name[2:]), 0) | whole >> 32 * n & 0xFFFFFFFF
    return all_at(pc + gap * NEXT, exception, error_pc=pc, uniform=uniform)


def said_of_a_form(kernel, opcode, tmp_path, arch="sm_90", dump={}, **operands):  # noqa: B006 - it is only read
    code = forms(arch)
    warp = faulted(code, code.pc(kernel, opcode), **{"tensor_map": A} | operands)
    (found,) = explained(one_block(code, kernel, warp, shared=bytes(SHARED), arch=arch, **dump), tmp_path)
    assert "lanes" not in found and "64-bit access" not in found["text"]
    return found["text"]


def verdicts(text):
    return [line for line in text.split("\n") if re.match(r"The (?!GPU|warp|kernel|operands)", line)]


@pytest.mark.parametrize(
    ("kernel", "opcode", "operands", "verdict"),
    [
        ("tile_load_0", "UTMALDG", {}, ""),
        ("tile_load_0", "UTMALDG", {"coordinates": [-5, 1 << 30]}, ""),
        ("tile_load_0", "UTMALDG", {"shared_target": 0x460}, "destination, 0x460, is not a multiple of 128"),
        ("tile_load_0", "UTMALDG", {"mbarrier": 0x404}, "mbarrier, 0x404, is not a multiple of 8"),
        ("tile_load_0", "UTMALDG", {"tensor_map": A + 16}, "tensor map, 0x7f3900000010, is not a multiple of 64"),
        ("tile_load_0", "UTMALDG", {"tensor_map": 0}, "tensor map, 0x0, is a null pointer"),
        ("tile_load_0", "UTMALDG", {"shared_target": SHARED + 512}, ""),  # the dump may leave out the reserved KiB
        ("tile_load_0", "UTMALDG", {"shared_target": SHARED + 1024}, "lies past the block's 64 KiB of shared"),
        ("tile_load_0", "UTMALDG", {"shared_target": 0x100_0800}, ""),
        ("tile_load_0", "UTMALDG", {"shared_target": 0x200_0800}, "names a block outside the cluster of 2 blocks"),
        ("tile_multicast_0", "UTMALDG", {"multicast": 3}, ""),
        ("tile_multicast_0", "UTMALDG", {"multicast": 5}, "mask, 0x5, names a block outside the cluster"),
        ("tile_store_0", "UTMASTG", {"coordinates": [-64]}, "coordinate, -64, is negative"),
        ("bulk_load_0", "UBLKCP", {"bytes": 4096}, ""),
        ("bulk_load_0", "UBLKCP", {"bytes": 4096, "global_source": A + 8}, "source, 0x7f3900000008, is not a multiple"),
        ("bulk_load_0", "UBLKCP", {"bytes": SHARED}, "leaves too little room"),
        ("other_group_products", "QGMMA", {"matrix_a": 0x400, "matrix_b": 2 * SHARED}, "matrix B, 0x20000, lies past"),
    ],
)
def test_each_rule_and_its_edge(kernel, opcode, operands, verdict, tmp_path):
    broken = verdicts(said_of_a_form(kernel, opcode, tmp_path, dump={"cluster": (2, 1, 1)}, **operands))
    assert len(broken) == bool(verdict) and verdict in "".join(broken)


def test_a_bulk_copy_is_held_against_the_dumps_buffers(tmp_path):
    memory = {"memory": {A: 4096, A + 4096: 4096}}
    assert not verdicts(said_of_a_form("bulk_store_0", "UBLKCP", tmp_path, dump=memory, bytes=8192))
    assert "whole copy" in said_of_a_form("bulk_store_0", "UBLKCP", tmp_path, dump=memory, bytes=8208)


@pytest.mark.parametrize(
    ("address", "verdict"),
    [(64, ""), (512, "lane 0, column 512, lies outside tensor memory"), (32 << 16, "is outside lanes 0-31")],
)
def test_tensor_memory(address, verdict, tmp_path):
    text = said_of_a_form("tensor_load_16", "LDTM", tmp_path, "sm_100", tensor_memory=address)
    assert len(verdicts(text)) == bool(verdict) and verdict in text and "columns of tensor memory" in text


def test_an_operand_that_may_have_been_overwritten_breaks_no_rule(tmp_path):
    code = libraries.cutlass_gemm()
    copy = code.pc("device_kernel", "UTMALDG")
    target = tensor_operation(parse(code.code[copy].text)).fields[0].registers[0]
    gap = next(n for n in range(1, 400) if re.match(rf"(@\S+ +)?\S+ {target},", code.code[copy + n * NEXT].text)) + 1
    warp = faulted(code, copy, MISALIGNED, gap, shared_target=0x460, tensor_map=A)
    text = explained(one_block(code, "device_kernel", warp, registers=168), tmp_path)[0]["text"]
    assert "not a multiple of 128, as" not in text and "0x460  (perhaps overwritten)" in text


def product(tmp_path, maps, copy=0, arch="sm_90", **operands):
    """A fault in the copy of Triton's tiled_product that uses its first or its second argument."""
    code = libraries.sample("tiled_product", arch)
    layout = code.parameters(code.entry("tiled_product"))
    params, offsets = bytearray(sum(layout[-1])), [offset for offset, size in layout if size == 128]
    for offset, data in zip(offsets, maps, strict=False):
        params[offset : offset + 128] = data
    pc = [pc for pc, at in code.code.items() if "UTMALDG" in at.text][copy]
    warp = faulted(code, pc, tensor_map=BANKS + {"sm_90": 0x210, "sm_100": 0x380}[arch] + offsets[copy], **operands)
    dump = one_block(code, "tiled_product", warp, threads=128, shared=bytes(SHARED), params=bytes(params), arch=arch)
    return explained(dump, tmp_path)[0]["text"]


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize(("copy", "argument", "sizes"), [(0, 0, "4096, 1000"), (1, 5, "512, 4096")])
def test_the_tensor_map_is_read_from_the_arguments(copy, argument, sizes, arch, tmp_path):
    text = product(tmp_path, [encoded(), encoded(sizes=(512, 4096))], copy, arch)
    assert f"Tensor map, in argument {argument}\ntensor   0x7f3900000000 f16\nsizes    {sizes}" in text
    assert not verdicts(text)


@pytest.mark.parametrize(
    ("data", "operands", "verdict"),
    [
        (bytes(128), {}, "is all zeros"),
        (encoded(0), {}, "a tensor at a null pointer"),
        (encoded(sizes=(8, 8, 8), box=(8, 8, 8)), {}, "The copy has 2 dimensions, but its tensor map has 3"),
        (encoded(box=(256, 256)), {}, "leaves too little room"),
    ],
    ids=["zeros", "null", "rank", "box"],
)
def test_a_copy_is_held_against_its_map(data, operands, verdict, tmp_path):
    (broken,) = verdicts(product(tmp_path, [data], **operands))
    assert verdict in broken


def test_a_map_in_global_memory_and_a_row_that_is_misaligned(tmp_path):
    text = said_of_a_form("tile_load_0", "UTMALDG", tmp_path, dump={"memory": {A: encoded()}}, coordinates=[3])
    assert verdicts(text) == ["The innermost coordinate, 3, is at byte 6 of its row. TMA needs a multiple of 16."]


def test_cutlass_has_its_maps_inside_one_argument(tmp_path):
    code = libraries.cutlass_gemm()
    copy = code.pc("device_kernel", r"UTMALDG.3D \[UR8\], \[UR18\]")
    params = bytes(0xF0) + encoded(sizes=(64, 128, 1), box=(64, 64, 1))
    warp = faulted(code, copy, gap=1, coordinates=[0, 128], tensor_map=BANKS + 0x210 + 0xF0)
    dump = one_block(code, "device_kernel", warp, shared=bytes(SHARED), params=params.ljust(2048, b"\0"), registers=168)
    text = explained(dump, tmp_path)[0]["text"]
    assert "Tensor map, in params" in text and "sizes    64, 128, 1" in text and "in a TMA copy" in text
    assert re.search(r"shared destination +UR8 +0x800", text) and not verdicts(text)


def test_an_mbarrier_has_its_own_causes(tmp_path):
    code = forms()
    arrive = code.pc("barrier_arrive_8", "SYNCS")
    warp = all_at(arrive, MISALIGNED, error_pc=arrive)
    register = int(re.search(r"\[R(\d+)", code.code[arrive].text)[1])
    warp.lanes = {n: Lane(arrive, {register: 0x404 if n == 3 else 0x400}, exception=MISALIGNED) for n in range(32)}
    (found,) = explained(one_block(code, "barrier_arrive_8", warp, shared=bytes(SHARED)), tmp_path)
    assert found["lanes"] == [3] and "Usual causes: an mbarrier" in found["text"]


@pytest.mark.parametrize("is_resident", [False, True])
def test_the_block_that_a_cluster_access_was_meant_for(is_resident, tmp_path):
    code = forms()
    store = code.pc("cluster_store_16", "STAS")
    dump = one_block(code, "cluster_store_16", all_at(store, TARGET_NOT_PRESENT, error_pc=store), cluster=(2, 1, 1))
    dump.grid, dump.blocks[0].target = 2, (1, 0, 0)
    if is_resident:
        dump.blocks.append(Block(1, 1, {0: all_at(store)}))
    text = explained(dump, tmp_path)[0]["text"]
    assert f"meant for block (1,0,0), which is {'still' if is_resident else 'not'} on the GPU" in text
    assert "in clusters of 2" in text and ("Sync the cluster" in text) != is_resident
