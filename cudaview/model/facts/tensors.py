"""Facts about a fault in an instruction that works on a whole tile, on an mbarrier, or across a cluster."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.gpu import Dim3
from cudaview.model.tensor_maps import TensorMap


class Rule(Enum):
    """What CUDA asks of an operand. `BrokenRule.limit` has the number that goes with it."""

    ALIGNED = auto()  # to this many bytes
    INSIDE_SHARED = auto()  # of this size
    BOX_INSIDE_SHARED = auto()  # of this size
    NOT_NULL = auto()
    INSIDE_A_BUFFER = auto()
    INSIDE_CLUSTER = auto()  # of this many blocks
    NOT_NEGATIVE = auto()  # a coordinate of a store
    ROW_ALIGNED = auto()  # the innermost coordinate, with elements of this size
    INSIDE_TENSOR_MEMORY = auto()  # of this many columns
    OWN_LANES = auto()  # a warp reaches only the 32 lanes of tensor memory from this one on
    ENCODED = auto()  # a tensor map is not all zeros
    SAME_RANK = auto()  # the map has this many dimensions, and `value` is the instruction's number
    TENSOR_NOT_NULL = auto()


class BrokenRule(Fact, frozen=True):
    rule: Rule
    role: str  # of the operand, as binary/tensors.py names it
    value: int
    limit: int = 0


class OperationCauses(Fact, frozen=True):
    """What usually goes wrong with this kind of instruction."""

    kind: str  # as binary/tensors.py names it, or "mbarrier" or "cluster"


class OperandsLost(Fact, frozen=True):
    """The warp ran on, and may have overwritten these."""

    roles: tuple[str, ...]


class ClusterTarget(Fact, frozen=True):
    """The block that a failed access of a cluster was meant for."""

    block: Dim3
    is_resident: bool


class Operand(NamedTuple):
    role: str
    registers: tuple[str, ...]
    value: int | None  # None if it was not captured
    is_stale: bool = False  # it may have been overwritten since


class Operands(Exhibit, frozen=True):
    operands: tuple[Operand, ...]


class MapShown(Exhibit, frozen=True):
    map: TensorMap
    argument: int | None  # that holds it
    name: str = ""  # of that argument


class CheckTheOperands(Advice, frozen=True):
    """Find where the source computes an operand, which is the same for the whole warp."""


class SyncTheCluster(Advice, frozen=True):
    """Keep every block of a cluster alive until the others have finished with its shared memory."""
