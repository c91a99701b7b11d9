"""Holds the operands of a TMA copy or a tensor-core instruction against what CUDA asks of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.constants import fixed_value, possible_values
from cudaview.binary.sass.registers import EVERY_REGISTER, written
from cudaview.binary.sass.ssa import Routines
from cudaview.binary.sass.tensors import TensorOperation, tensor_operation
from cudaview.model.claims import Claim, Exhibit, derived, likely, seen
from cudaview.model.facts import tensors as facts
from cudaview.model.facts.faults import UsualCauses
from cudaview.model.facts.tensors import BrokenRule, Operand, Rule
from cudaview.model.faults import Trap
from cudaview.model.findings import Finding
from cudaview.model.gpu import LANES, Warp
from cudaview.model.state import Argument, BankWord, Buffer, GpuState, Read, Unknown
from cudaview.model.tensor_maps import TENSOR_MAP_BYTES, TensorMap, tensor_map

_SHARED_ROLES = ("shared-target", "shared-source", "mbarrier", "matrix-a", "matrix-b")
_WINDOW = 1 << 24  # of one block's shared memory; the byte above it names a block of the cluster
_RESERVED_SHARED = 1024  # which a dump's size may leave out
_NULL_PAGE, _BANK_ALIGNMENT = 1 << 16, 256
_COLUMNS, _TENSOR_LANES = 512, 128
# The word of constant bank 0 that holds the generic address of the first argument, by where that argument lies.
_ARGUMENTS_POINTER = {0x210: BankWord(0, 0x198), 0x380: BankWord(0, 0x348)}


class _Limits(NamedTuple):
    """What the operands must stay inside. Whatever is not known is None."""

    shared_size: int | None
    cluster_size: int | None
    warp_in_block: int | None
    buffers: Sequence[Buffer] | None


class _FoundMap(NamedTuple):
    data: bytes
    argument: int | None = None
    name: str = ""


def explained(state: GpuState, finding: Finding, trap: Trap, warp: Warp, code: Routines) -> Finding | None:
    """The finding with the operands and the rules that they break. None if the instruction is of another kind."""
    operation = tensor_operation(code.cfg[trap.pc or 0])
    if trap.pc is None or not operation:
        return None
    operands = _operands(state, operation, warp, code, trap.pc)
    sound = [operand for operand in operands if operand.value is not None and not operand.is_stale]
    limits = _limits(state, warp)
    broken = [rule for operand in sound for rule in _broken_by(operand, operation, limits)]
    broken += _broken_by_length(sound, limits)
    claims: list[Claim] = [derived(rule) for rule in broken]
    exhibits: list[Exhibit] = [facts.Operands(tuple(operands))]

    if found := _find_map(state, warp, code, trap.pc, operands):
        tensor = tensor_map(found.data)
        if tensor:
            exhibits.append(facts.MapShown(tensor, found.argument, found.name))
            claims += map(likely, _broken_by_map(tensor, operands, limits))
        elif not any(found.data):
            claims.append(likely(BrokenRule(Rule.ENCODED, "tensor-map", 0)))
    if lost := tuple(dict.fromkeys(operand.role for operand in operands if operand.is_stale)):
        claims.append(derived(facts.OperandsLost(lost)))
    finding = _with_causes(finding, operation.kind)
    return replace(
        finding,
        claims=(*claims, *finding.claims),
        exhibits=(*finding.exhibits, *exhibits),
        advice=(*finding.advice, facts.CheckTheOperands()),
    )


def with_cluster_facts(state: GpuState, finding: Finding, trap: Trap, code: Routines) -> Finding:
    """Fits the usual causes to an mbarrier or a cluster, and names the block that the GPU says was meant."""
    access = access_of(code.cfg[trap.pc or 0])
    if access and (access.is_mbarrier or access.space == "cluster"):
        finding = _with_causes(finding, "mbarrier" if access.is_mbarrier else "cluster")
    if not trap.target_block:
        return finding
    kernels = {cohort.kernel for cohort in state.threads().cohorts if cohort.seat == trap.seat}
    is_resident = any(
        cohort.block == trap.target_block
        and (not kernels or cohort.kernel in kernels)
        and cohort.seat.device == trap.device
        for cohort in state.threads().cohorts
    )
    claims = (seen(facts.ClusterTarget(trap.target_block, is_resident)), *finding.claims)
    return replace(finding, claims=claims, advice=finding.advice if is_resident else (facts.SyncTheCluster(),))


def _with_causes(finding: Finding, kind: str) -> Finding:
    others = [claim for claim in finding.claims if not isinstance(claim.fact, UsualCauses)]
    return replace(finding, claims=(*others, derived(facts.OperationCauses(kind))))


def _operands(state: GpuState, operation: TensorOperation, warp: Warp, code: Routines, pc: int) -> list[Operand]:
    lane, arguments = warp.seat.lane(warp.first_lane), state.arguments(warp.kernel)
    passed = () if isinstance(arguments, Unknown) else arguments
    certain = {name: _from_the_code(code, pc, name, passed) for name in operation.registers}
    registers = dict(state.registers([lane], operation.registers).get(lane, {}))
    registers |= {name: value for name, value in certain.items() if value is not None}
    stale = {name for name in _overwritten(warp, code, pc) & operation.registers if certain[name] is None}
    operands = []
    for field in operation.fields:
        names = operation.registers.intersection(field.registers)
        value = field.value(registers) if names <= registers.keys() else None
        operands.append(Operand(field.role, field.registers, value, bool(names & stale)))
    return operands


def _from_the_code(code: Routines, pc: int, register: str, arguments: Sequence[Argument]) -> int | None:
    """A literal or an argument, which is known even if the warp has overwritten its register."""
    value = fixed_value(code, pc, register)
    if not value or not value.word:
        return value.addend if value else None
    for argument in arguments:
        start = value.word.offset - argument.offset
        if value.word.bank == 0 and 0 <= start <= len(argument.data) - 4:
            return (int.from_bytes(argument.data[start : start + 4], "little") + value.addend) % (1 << 32)
    return None


def _overwritten(warp: Warp, code: Routines, pc: int) -> frozenset[str]:
    # Uniform registers belong to the warp, so any lane that has come from `pc` may have written one.
    ways = [code.cfg.between(pc, halt) for halt in {lane.pc for lane in warp.lanes if lane.pc} | {warp.pc}]
    since = {at for way in ways if way is not None for at in way}
    if code.cfg.between(pc, warp.pc) is None or any(code.cfg[at].opcode == "CALL" for at in since):
        return EVERY_REGISTER
    return frozenset(name for at in since for name in written(code.cfg[at]))


def _limits(state: GpuState, warp: Warp) -> _Limits:
    kernel, buffers = state.kernels().get(warp.kernel), state.allocations()
    first_thread = warp.base(kernel)
    return _Limits(
        state.windows(warp.seat).shared_size,
        kernel.cluster.volume if kernel and kernel.cluster else None,
        None if first_thread is None else first_thread // LANES,
        None if isinstance(buffers, Unknown) else buffers,
    )


def _alignment(role: str, kind: str) -> int:
    if role in ("mbarrier", "tensor-map"):
        return 8 if role == "mbarrier" else 64
    if role.endswith(("-target", "-source")):
        return 128 if kind == "tile-copy" else 16
    return 1


def _is_past_shared(end: int, limits: _Limits) -> bool:
    return limits.shared_size is not None and end > limits.shared_size + _RESERVED_SHARED


def _broken_by(operand: Operand, operation: TensorOperation, limits: _Limits) -> Iterator[BrokenRule]:
    role, value, alignment = operand.role, operand.value or 0, _alignment(operand.role, operation.kind)
    if value % alignment:
        yield BrokenRule(Rule.ALIGNED, role, value, alignment)
    if role in _SHARED_ROLES and _is_past_shared(value % _WINDOW + 1, limits):
        yield BrokenRule(Rule.INSIDE_SHARED, role, value, limits.shared_size or 0)
    if role in ("tensor-map", "global-target", "global-source") and value < _NULL_PAGE:
        yield BrokenRule(Rule.NOT_NULL, role, value)
    if limits.cluster_size:
        is_outside = role in ("shared-target", "mbarrier") and value // _WINDOW >= limits.cluster_size
        if is_outside or (role == "multicast" and value >> limits.cluster_size):
            yield BrokenRule(Rule.INSIDE_CLUSTER, role, value, limits.cluster_size)
    if role == "coordinate" and value < 0 and operation.fields[0].role == "shared-source":
        yield BrokenRule(Rule.NOT_NEGATIVE, role, value)
    if role == "tensor-memory":
        lane, column = divmod(value, 1 << 16)
        own = None if limits.warp_in_block is None else limits.warp_in_block % 4 * LANES
        if lane >= _TENSOR_LANES or column >= _COLUMNS:
            yield BrokenRule(Rule.INSIDE_TENSOR_MEMORY, role, value, _COLUMNS)
        elif len(operation.fields) == 1 and own is not None and not own <= lane < own + LANES:
            yield BrokenRule(Rule.OWN_LANES, role, value, own)


def _broken_by_length(sound: Sequence[Operand], limits: _Limits) -> Iterator[BrokenRule]:
    # The ends of a bulk copy, which has its size among its operands.
    size = next((operand.value for operand in sound if operand.role == "bytes"), None)
    if not size:
        return
    yield from _too_long_for_shared(sound, size, limits)
    for operand in sound:
        start = operand.value or 0
        if operand.role.startswith("global-") and limits.buffers is not None and start >= _NULL_PAGE:
            # Neighbouring sections of a dump may be one allocation.
            held = sum(max(0, min(buffer.end, start + size) - max(buffer.start, start)) for buffer in limits.buffers)
            if held < size:
                yield BrokenRule(Rule.INSIDE_A_BUFFER, operand.role, start)


def _too_long_for_shared(sound: Sequence[Operand], size: int, limits: _Limits) -> Iterator[BrokenRule]:
    for operand in sound:
        start = (operand.value or 0) % _WINDOW
        fits_no_more = _is_past_shared(start + size, limits) and not _is_past_shared(start + 1, limits)
        if operand.role.startswith("shared-") and fits_no_more:
            yield BrokenRule(Rule.BOX_INSIDE_SHARED, operand.role, operand.value or 0, limits.shared_size or 0)


def _broken_by_map(tensor: TensorMap, operands: Sequence[Operand], limits: _Limits) -> Iterator[BrokenRule]:
    coordinates = [operand for operand in operands if operand.role == "coordinate"]
    if tensor.address < _NULL_PAGE:
        yield BrokenRule(Rule.TENSOR_NOT_NULL, "tensor-map", tensor.address)
    if coordinates and len(coordinates) != len(tensor.sizes):
        yield BrokenRule(Rule.SAME_RANK, "tensor-map", len(coordinates), len(tensor.sizes))
        return
    if not (coordinates and tensor.element_size and tensor.box_bytes and tensor.is_plain):
        return
    innermost = coordinates[0]
    if innermost.value and not innermost.is_stale and innermost.value * tensor.element_size % 16:
        yield BrokenRule(Rule.ROW_ALIGNED, "coordinate", innermost.value, tensor.element_size)
    sound = [operand for operand in operands if operand.value is not None and not operand.is_stale]
    yield from _too_long_for_shared(sound, tensor.box_bytes, limits)


def _find_map(state: GpuState, warp: Warp, code: Routines, pc: int, operands: Sequence[Operand]) -> _FoundMap | None:
    # Most kernels take their maps as arguments, which a dump keeps even without global memory.
    pointer = next((operand for operand in operands if operand.role == "tensor-map"), None)
    if not pointer:
        return None
    address = None if pointer.is_stale else pointer.value
    arguments = state.arguments(warp.kernel)
    if not isinstance(arguments, Unknown) and arguments and (found := _among(arguments, code, pc, pointer, address)):
        return found
    if address is None:
        return None
    (data,) = state.memory([Read(warp.seat.lane(warp.first_lane), "global", address, TENSOR_MAP_BYTES)])
    return None if isinstance(data, Unknown) else _FoundMap(data)


def _among(
    arguments: Sequence[Argument], code: Routines, pc: int, pointer: Operand, address: int | None
) -> _FoundMap | None:
    """Where the code could point to several maps, the low bits of the address may tell which it took."""
    first = arguments[0].offset
    start = max((start for start in _ARGUMENTS_POINTER if start <= first), default=0)
    values = possible_values(code, pc, pointer.registers[0])
    offsets = {start + value.addend for value in values if value and start and value.word == _ARGUMENTS_POINTER[start]}
    if address is not None:
        offsets = {offset for offset in offsets if (offset - address) % _BANK_ALIGNMENT == 0}
    elif len(values) > 1:
        return None
    if len(offsets) != 1:
        return None
    (offset,) = offsets
    for position, argument in enumerate(arguments):
        data = argument.data[offset - argument.offset :][:TENSOR_MAP_BYTES]
        if offset >= argument.offset and len(data) == TENSOR_MAP_BYTES:
            return _FoundMap(data, position, argument.name)
    return None
