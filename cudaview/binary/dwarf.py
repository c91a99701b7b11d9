"""The names of a kernel's parameters and of their fields, from the debug information of a build with -G."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from cudaview.binary.cubin import Parameter
from cudaview.binary.structs import MOST_FIELDS

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type")


def parameters_of(image: bytes, symbol: str) -> list[Parameter]:
    """Gives each parameter's name, type and fields. Its place is left at 0."""
    from elftools.elf.elffile import ELFFile

    try:
        for unit in ELFFile(io.BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if entry.tag == "DW_TAG_subprogram" and symbol in _names(entry):
                    return [
                        _parameter(child) for child in entry.iter_children() if child.tag == "DW_TAG_formal_parameter"
                    ]
    except Exception:  # pyelftools raises errors of every kind for a damaged image
        return []
    return []


def _names(entry: Any) -> list[str]:
    kinds = ("DW_AT_name", "DW_AT_MIPS_linkage_name", "DW_AT_linkage_name")
    return [entry.attributes[kind].value.decode(errors="replace") for kind in kinds if kind in entry.attributes] or [""]


def _type_of(entry: Any) -> Any:
    """Looks through typedefs and qualifiers. None is void."""
    entry = entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None
    return _type_of(entry) if entry and entry.tag in _ALIASES else entry


def _spelled(kind: Any) -> str:
    if not kind:
        return "void"
    return f"{_spelled(_type_of(kind))}*" if kind.tag == "DW_TAG_pointer_type" else _names(kind)[0]


def _size(kind: Any) -> int:
    if kind.tag == "DW_TAG_array_type":
        return math.prod(_extents(kind)) * _size(_type_of(kind))
    return int(kind.attributes["DW_AT_byte_size"].value) if "DW_AT_byte_size" in kind.attributes else 8


def _extents(array: Any) -> list[int]:
    ranges = (child.attributes for child in array.iter_children())
    return [at["DW_AT_count"].value if "DW_AT_count" in at else at["DW_AT_upper_bound"].value + 1 for at in ranges]


def _parameter(entry: Any) -> Parameter:
    kind = _type_of(entry)
    fields = islice(_scalars(kind, 0, ""), MOST_FIELDS) if kind and kind.tag in _STRUCTS else ()
    return Parameter(0, 0, _spelled(kind), _names(entry)[0], tuple(fields))


def _scalars(kind: Any, offset: int, path: str) -> Iterator[Parameter]:
    if kind.tag == "DW_TAG_array_type":
        element = _type_of(kind)
        for position, indices in enumerate(product(*map(range, _extents(kind)))):
            yield from _scalars(
                element, offset + position * _size(element), path + "".join(f"[{at}]" for at in indices)
            )
    elif kind.tag not in _STRUCTS:
        yield Parameter(offset, _size(kind), _spelled(kind), path.removeprefix("."))
    for member in kind.iter_children() if kind.tag in _STRUCTS else ():
        place = member.attributes.get("DW_AT_data_member_location")
        if place and "DW_AT_bit_size" not in member.attributes:
            # An old form gives it as an operation, followed by the number in groups of seven bits.
            groups = place.value[1:] if isinstance(place.value, list) else ()
            start = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(groups)) if groups else place.value
            is_base = member.tag == "DW_TAG_inheritance" or _names(member)[0].startswith("__b_")
            yield from _scalars(_type_of(member), offset + start, path if is_base else f"{path}.{_names(member)[0]}")
