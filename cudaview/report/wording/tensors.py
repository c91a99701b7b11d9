"""Words for a fault in TMA, a tensor core, an mbarrier or a cluster."""

from __future__ import annotations

from cudaview.model.facts import tensors as facts
from cudaview.model.facts.tensors import Rule
from cudaview.report.wording import TextBlock, advises, always, says, shows
from cudaview.text import counted, size_in_words

_ROLES = {
    "shared-target": "shared destination",
    "shared-source": "shared source",
    "global-target": "global destination",
    "global-source": "global source",
    "mbarrier": "mbarrier",
    "tensor-map": "tensor map",
    "coordinate": "coordinate",
    "bytes": "size",
    "multicast": "multicast mask",
    "matrix-a": "matrix A",
    "matrix-b": "matrix B",
    "tensor-memory": "tensor-memory address",
    "instruction": "instruction descriptor",
}
_CAUSES = {
    "tile-copy": "in a TMA copy, a shared address that is not a multiple of 128, a tensor map that is stale, "
    "misaligned or not passed as __grid_constant__, a freed tensor, or a multicast with no cluster. A coordinate past "
    "the end of the tensor is no fault",
    "bulk-copy": "in a bulk copy, an address or a size that is not a multiple of 16, or a size that passes the end of "
    "either buffer",
    "tensor-map": "a tensor map that is misaligned, freed, or not in global or constant memory",
    "warpgroup-product": "in a wgmma, a matrix descriptor that leads outside shared memory, or too little dynamic "
    "shared memory",
    "tensor-product": "in a tcgen05.mma, a matrix in shared memory that is misaligned for its swizzle, columns of "
    "tensor memory that were not allocated, or a bad instruction descriptor",
    "tensor-memory": "columns of tensor memory that were not allocated or were freed, or a warp that reaches outside "
    "its own 32 lanes",
    "steal": "in a cluster launch control, a result that is not aligned to 16 bytes, or a bad mbarrier",
    "mbarrier": "an mbarrier that was not initialised, was overwritten or is not aligned to 8 bytes, more arrivals or "
    "bytes than it expects, or one in a block that has exited",
    "cluster": "a bad offset into another block's shared memory, a rank outside the cluster, or a block that exited "
    "before the others had finished with it",
}


def _number(role: str, value: int) -> str:
    if role == "tensor-memory":
        return f"lane {value >> 16}, column {value & 0xFFFF}"
    return str(value) if role in ("coordinate", "bytes") else hex(value)


def _broken(broken: facts.BrokenRule) -> str:
    subject, limit = f"The {_ROLES[broken.role]}, {_number(broken.role, broken.value)},", broken.limit
    shared = f"the block's {size_in_words(limit)} of shared memory"
    return {
        Rule.ALIGNED: f"{subject} is not a multiple of {limit}, as this instruction needs.",
        Rule.INSIDE_SHARED: f"{subject} lies past {shared}.",
        Rule.BOX_INSIDE_SHARED: f"{subject} leaves too little room: the copy runs past {shared}.",
        Rule.NOT_NULL: f"{subject} is a null pointer.",
        Rule.INSIDE_A_BUFFER: f"{subject} does not have the whole copy inside one buffer of the dump.",
        Rule.INSIDE_CLUSTER: f"{subject} names a block outside the cluster of {counted(limit, 'block')}.",
        Rule.NOT_NEGATIVE: f"{subject} is negative, which a TMA store does not allow.",
        Rule.ROW_ALIGNED: f"The innermost coordinate, {broken.value}, is at byte {broken.value * limit} of its row. "
        "TMA needs a multiple of 16.",
        Rule.INSIDE_TENSOR_MEMORY: f"{subject} lies outside tensor memory, which has 128 lanes and {limit} columns.",
        Rule.OWN_LANES: f"{subject} is outside lanes {limit}-{limit + 31}, the only ones that this warp can reach.",
        Rule.ENCODED: "The tensor map is all zeros: it was never encoded.",
        Rule.SAME_RANK: f"The copy has {counted(broken.value, 'dimension')}, but its tensor map has {limit}.",
        Rule.TENSOR_NOT_NULL: "The tensor map describes a tensor at a null pointer.",
    }[broken.rule]


def _lost(lost: facts.OperandsLost) -> str:
    return f"The warp ran on, and may have overwritten: {', '.join(_ROLES[role] for role in lost.roles)}."


def _cluster_target(target: facts.ClusterTarget) -> str:
    fate = "which is still on the GPU" if target.is_resident else "which is not on the GPU"
    return f"The access was meant for block {target.block}, {fate}."


def _operands(exhibit: facts.Operands) -> TextBlock:
    lines = []
    for operand in exhibit.operands:
        value = "not captured" if operand.value is None else _number(operand.role, operand.value)
        doubt = "  (perhaps overwritten)" if operand.is_stale and operand.value is not None else ""
        lines.append(f"{_ROLES[operand.role]:<22} {','.join(operand.registers):<10} {value}{doubt}")
    return TextBlock("Operands", tuple(lines))


def _map(shown: facts.MapShown) -> TextBlock:
    tensor = shown.map
    rows = {
        "tensor": f"{tensor.address:#x} {tensor.element}".strip(),
        "sizes": ", ".join(map(str, tensor.sizes)) + "  (innermost first)",
        "strides": ", ".join(f"{stride} bytes" for stride in tensor.strides),
        "box": ", ".join(map(str, tensor.box)),
        "swizzle": size_in_words(tensor.swizzle) if tensor.swizzle else "",
    }
    home = "" if shown.argument is None else f", in {shown.name or f'argument {shown.argument}'}"
    return TextBlock(f"Tensor map{home}", tuple(f"{name:<8} {text}" for name, text in rows.items() if text))


says(facts.BrokenRule, _broken)
says(facts.OperationCauses, lambda usual: f"Usual causes: {_CAUSES[usual.kind]}.")
says(facts.OperandsLost, _lost)
says(facts.ClusterTarget, _cluster_target)

shows(facts.Operands, _operands)
shows(facts.MapShown, _map)

advises(
    facts.CheckTheOperands,
    always(
        "The operands are the same for the whole warp, so no lane is to blame. Check where the source computes them."
    ),
)
advises(facts.SyncTheCluster, always("Sync the cluster before any block exits, and before the first remote access."))
