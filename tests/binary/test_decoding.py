"""Every instruction of real library code, against judges that are not ours: nvdisasm's life ranges, and the PTX."""

import random
import re
from collections import defaultdict
from functools import partial

import pytest

from cudaview.binary.sass import registers as sass_registers
from cudaview.binary.sass.accesses import access_of, accesses
from cudaview.binary.sass.operands import parse
from cudaview.binary.sass.registers import EVERY_REGISTER
from cudaview.binary.sass.tensors import tensor_operation
from tests.rig import libraries, liveness, toolchain

ARCHES = ("sm_80", "sm_90a", "sm_100a")
TOUCHES_MEMORY = re.compile(r"(?!QSPC|CCTL)\S+ .*(desc\[|tmem\[|(?<![c\]])\[|c\[\w+\]\[U?R\d)")


def forms(arch):
    return libraries.nvcc_file(libraries.SOURCES / "forms.cu", arch)


def triton_for_ampere(kernel):
    """nvdisasm gives no life ranges for the ELF that Triton's ptxas writes for sm_80, so nvcc assembles the PTX."""
    ptx = libraries.sample_file(kernel, "sm_80").with_suffix(".ptx")
    return libraries.kept(
        "ampere.cubin", [ptx], lambda out: toolchain.run("nvcc", "-arch=sm_80", "-cubin", "-o", out, ptx)
    )


CORPUS = {f"forms-{arch}": partial(forms, arch) for arch in ARCHES}
for arch in ("sm_90", "sm_100"):
    CORPUS[f"cutlass-{arch}"] = partial(libraries.cutlass_gemm_file, arch)
    CORPUS[f"cub-{arch}"] = partial(libraries.nvcc_file, libraries.SOURCES / "scan.cu", f"{arch}a")
    CORPUS |= {f"triton-{name}-{arch}": partial(libraries.sample_file, name, arch) for name in libraries.KERNELS}
for arch in ("sm_75", "sm_86", "sm_89", "sm_120"):
    for name in ("algorithms", "serving", "subtle"):
        CORPUS[f"zoo-{name}-{arch}"] = partial(libraries.nvcc_file, toolchain.KERNELS / f"zoo/{name}.cu", arch)
    CORPUS[f"cub-{arch}"] = partial(libraries.nvcc_file, libraries.SOURCES / "scan.cu", arch)
for arch in ("sm_100", "sm_120"):
    CORPUS[f"arithmetic-{arch}"] = partial(libraries.nvcc_file, libraries.SOURCES / "arithmetic.cu", arch)
CORPUS |= {f"triton-{name}-sm_80": partial(triton_for_ampere, name) for name in ("gram", "translate", "accumulate")}
CORPUS |= {f"nccl-{n}": partial(libraries.nccl_file, f"libnccl.so.{n}.sm_90.cubin") for n in (10, 223)}


def unguarded(text):
    return re.sub(r"^@\S+ ", "", text)


def by_kernel(cubin):
    kernels = defaultdict(list)
    for use in liveness.uses(cubin):
        kernels[use.function].append(use.text)
    return kernels


@pytest.mark.parametrize("name", CORPUS)
def test_every_instruction_is_decoded_as_nvdisasm_reads_it(name):
    memory = 0
    for _, text, read, written in set(liveness.uses(CORPUS[name]())):
        opcode = re.match(r"\w+", unguarded(text))[0]
        assert sass_registers.written_by(text) == sass_registers.written(parse(text)), text
        if TOUCHES_MEMORY.match(unguarded(text)):
            memory += 1
            assert accesses(parse(text)) or tensor_operation(parse(text)), text
        if opcode == "CALL":  # nvdisasm counts all that the callee may do
            continue
        if opcode == "LDGSTS":  # nvdisasm marks the mask as assigned, yet ptxas goes on using its value
            written = frozenset()
        if opcode in ("P2R", "UP2UR"):  # nvdisasm leaves out the predicates that these copy
            read |= {name for name in sass_registers.read(parse(text)) if "P" in name}
        if (
            name.endswith(("sm_80", "sm_86", "sm_89")) and ".E" in text
        ):  # the listing does not show the descriptor of a cache policy
            read = {register for register in read if not register.startswith("UR") or register in text}
        assert (sass_registers.written(parse(text)), sass_registers.read(parse(text))) == (written, read), text
    assert memory


@pytest.mark.parametrize("arch", ARCHES)
def test_sizes_and_spaces_are_those_of_the_ptx(arch):
    """Each kernel of forms.cu has its size in its name. The loads and the store around it are the same in all."""
    checked = 0
    for kernel, texts in by_kernel(forms(arch)).items():
        size = int(found[1]) if (found := re.search(r"_(\d+)$", kernel)) else 0
        if not size or kernel.startswith(("tensor_load", "tensor_store")):
            continue
        ends = [end for text in texts if not text.startswith("@!PT") for end in accesses(parse(text))]
        setup = {("reads", "global", 4), ("reads", "global", 8), ("writes", "global", 4)}
        own = [end for end in ends if (end.verb, end.space, end.size) not in setup] or ends
        assert size in {end.size for end in own}, kernel
        assert all(end.size == size or end.is_mbarrier for end in own) or own is ends, kernel
        for space in {"global", "generic", "shared"} & set(kernel.split("_")):
            assert {end.space for end in own} == {space}, kernel
        checked += 1
    assert checked >= 20


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("kernel", ["masked_copy_16", "masked_ignoring_16"])
def test_a_copy_reads_only_where_its_mask_says(kernel, arch):
    """The source copies if n is positive, and one comparison of n with zero sets the mask."""
    texts = by_kernel(forms(arch))[kernel]
    source, target = next(accesses(parse(text)) for text in texts if "LDGSTS" in text)
    test = next(
        text for text in texts if text.startswith("ISETP") and source.mask.name in sass_registers.written(parse(text))
    )
    relation, left = re.match(r"ISETP\.(GT|LT)\.AND \w+, PT, (\S+),", test).groups()
    holds_if_positive = (relation == "LT") == (left == "RZ")
    assert source.conditions == (source.mask,)
    assert source.mask.holds({source.mask.name: holds_if_positive})
    assert not source.mask.holds({source.mask.name: not holds_if_positive})
    assert (source.space, target.space, target.mask) == ("global", "shared", None)


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("kernel", [name for name in libraries.KERNELS if name != "tiled_product"])
def test_triton_moves_what_its_ptx_says(kernel, arch):
    cubin = libraries.sample_file(kernel, arch)
    ptx, wanted = cubin.with_suffix(".ptx").read_text(), set()
    for verb, words in re.findall(r"\b(ld|st|atom|red)(\.\S*global\S*)", ptx):
        count, bits, pairs = re.search(r"(?:\.v(\d))?\.[a-z]+(\d+)(x2)?$", words).groups()
        size = int(count or 1) * int(bits) // 8 * (2 if pairs else 1)
        wanted.add(({"ld": "reads", "st": "writes"}.get(verb, "atomically updates"), size, False))
    for size, mask in re.findall(r"cp\.async\.c[ag]\.shared\.global .*\], (0x\w+)(, %r)?", ptx):
        wanted.add(("reads", int(size, 16), bool(mask)))
    ends = [end for use in liveness.uses(cubin) for end in accesses(parse(use.text)) if end.space == "global"]
    assert {(end.verb, end.size, bool(end.mask)) for end in ends} == wanted


GLOBAL, TILE = 0x7F00_0000_1100, [("coordinate", 11), ("coordinate", -22), ("coordinate", 33)]
LITERALS = {
    "tile_load": [("shared-target", 0x480), ("mbarrier", 0x408), *TILE, ("tensor-map", GLOBAL), ("multicast", 5)],
    "tile_store": [("shared-source", 0x480), *TILE, ("tensor-map", GLOBAL)],
    "tile_add": [("shared-source", 0x480), *TILE, ("tensor-map", GLOBAL)],
    "tile_prefetch": [*TILE, ("tensor-map", GLOBAL)],
    "bulk_load": [
        ("shared-target", 0x480),
        ("mbarrier", 0x408),
        ("global-source", GLOBAL),
        ("bytes", 768),
        ("multicast", 5),
    ],
    "bulk_store": [("global-target", GLOBAL), ("shared-source", 0x480), ("bytes", 768)],
    "bulk_to_peer": [("shared-target", 0x1000500), ("mbarrier", 0x408), ("shared-source", 0x480), ("bytes", 768)],
    "bulk_prefetch": [("global-source", GLOBAL), ("bytes", 768)],
}


@pytest.mark.parametrize("arch", ARCHES[1:])
def test_tensor_operands_are_where_ptxas_puts_the_literals(arch):
    kernels = by_kernel(forms(arch))
    for name, wanted in LITERALS.items():
        registers = {"URZ": 0}
        for text in kernels[f"literal_{name}"]:
            if text.startswith(("UMOV", "UIADD3")):  # none of these carries
                target, *sources = re.findall(r"UR\w+|0x\w+", text)
                registers[target] = sum(registers[word] if "R" in word else int(word, 16) for word in sources)
            elif operation := tensor_operation(parse(text)):
                break
        assert [(field.role, field.value(registers)) for field in operation.fields] == wanted, name


@pytest.mark.parametrize(
    ("text", "registers"),
    [
        ("FADD2 R20, R4.F32x2.HI_LO, R8.F32x2.HI_LO", "R20 R21"),
        ("FMUL2 R20, R8.F32x2.HI_LO, 1.4426950216293334961", "R20 R21"),
        ("LEPC R20, 0x1230", "R20 R21"),
        ("LDGMC.E.F32ADD.BF16x8.RN.STRONG.SYS R8, [R2.64+URZ]", "R8 R9 R10 R11"),
        ("LDSM.16.M88.4 R100[R0+UR5]", "R100 R101 R102 R103"),
        ("R2P PR, R4, 0x6", "P1 P2"),
    ],
)
def test_every_word_of_a_result_is_written(text, registers):
    assert sass_registers.written(parse(text)) == set(registers.split())


def test_both_spellings_of_a_copy_agree():
    newer = accesses(parse("LDGSTS.E.BYPASS.128 [R5], desc[UR26][R6.64], !P6"))
    assert newer == accesses(parse("LDGSTS.E.BYPASS.128 desc[UR26][R6.64],!P6[R5]"))
    assert [end.registers for end in newer] == [{"R6", "R7"}, {"R5"}]


def test_a_partial_copy_keeps_its_count_in_the_address():
    copy = access_of(parse("LDGSTS.E.BYPASS.128.ZFILL [R5], desc[UR4][R8.64], P0"))
    assert copy.address({"R8": 0x100C, "R9": 1}) == 0x1_0000_1000


@pytest.mark.parametrize(
    "text",
    [
        "LDG.E.96 R0, [R2.64]",
        "LDG.E.64.U8 R0, [R2.64]",
        "LDS R0, [R2.64]",
        "LDGSTS.E [R5], [R2.64], R7",
        "SYNCS.NEW [R2]",
        "UTMALDG.3D.IM2COL [UR8], [UR4], UR6",
        "UBLKCP.G.G [UR8], [UR4], UR6",
        "FROB R2, R4",
        "",
    ],
)
def test_what_is_not_understood_is_refused(text):
    assert not accesses(parse(text)) and not tensor_operation(parse(text))
    assert sass_registers.written(parse(text)) == EVERY_REGISTER


def test_mangled_instructions_never_raise():
    chance = random.Random(12)
    texts = sorted({use.text for arch in ARCHES for use in liveness.uses(forms(arch))})
    words = sorted({word for text in texts for word in re.findall(r"\w+|\W", text)})
    for _ in range(5000):
        parts = re.findall(r"\w+|\W", chance.choice(texts))
        at = chance.randrange(len(parts))
        parts[at : at + chance.randrange(6)] = chance.sample(words, chance.randrange(2))
        text = "".join(parts)
        assert (
            sass_registers.written(parse(text)) <= EVERY_REGISTER and sass_registers.read(parse(text)) <= EVERY_REGISTER
        )
        assert all(end.size > 0 for end in accesses(parse(text)))
        tensor_operation(parse(text))
