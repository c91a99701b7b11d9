"""How libstdc++ and Thrust lay out their containers, as expressions that need no Python and call no function.

A container is known by the names of its members, so an alias or a subclass is known too.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cudaview.mi import printed
from cudaview.model.numbers import number_in

# Text that has none of these holds no container, and is not taken apart.
SIGNS = re.compile(r"\b_M_|\bm_storage = |\b__elems_ = ")
_LONGEST_SANE = 1 << 40  # bytes. A container that has not been constructed yet holds whatever was on the stack


class Items(NamedTuple):
    """Elements that lie end to end."""

    start: str  # a pointer to the first, or an array
    size: str
    element: str = ""  # its type, if the text names it
    is_text: bool = False

    def at(self, index: object) -> str:
        return f"{self.start}[{index}]"


class Bits(NamedTuple):
    """A vector<bool>."""

    words: str
    size: str

    def at(self, index: object) -> str:
        return f"((bool)({self.words}[({index}) / 64] >> ({index}) % 64 & 1))"


class Nodes(NamedTuple):
    """A map or a set, ordered or not. Each node is a header of links, and then an element."""

    first: str  # the address of a node
    size: str
    element: str
    is_tree: bool
    has_keys: bool

    def walk(self, most: int) -> list[str]:
        """Gives a script that prints the address of each element. Every loop is bounded, since links may be garbage."""
        step = _NEXT_IN_TREE if self.is_tree else ["set $cv_node = (long *)$cv_node[0]"]
        header, alignment = 32 if self.is_tree else 8, f"alignof(typeof(*({type_in_cast(self.element)} *)0))"
        return [
            f"set $cv_offset = {alignment} > {header} ? {alignment} : {header}",
            f"set $cv_node = (long *){self.first}",
            f"set $cv_left = {min(int(self.size), most)}",
            "while $cv_left-- > 0",
            'printf "at %#lx\\n", (long)$cv_node + $cv_offset',
            *step,
            "end",
        ]

    def element_at(self, address: str) -> str:
        return f"(*({type_in_cast(self.element)} *){address})"


# The words of a tree's node are its colour, its parent, its left child and its right child.
_NEXT_IN_TREE = [
    "set $cv_depth = 128",
    "if $cv_node[3]",
    "set $cv_node = (long *)$cv_node[3]",
    "while $cv_node[2] && $cv_depth-- > 0",
    "set $cv_node = (long *)$cv_node[2]",
    "end",
    "else",
    "while ((long *)$cv_node[1])[3] == (long)$cv_node && $cv_depth-- > 0",
    "set $cv_node = (long *)$cv_node[1]",
    "end",
    "set $cv_node = (long *)$cv_node[1]",
    "end",
]


class Holder(NamedTuple):
    """An optional or a smart pointer."""

    held: str  # empty if it holds nothing
    pointer: str = ""  # only a smart pointer has these two
    address: str = ""


class Damaged:
    """A container whose own members cannot be right."""


Container = Items | Bits | Nodes | Holder | Damaged


def type_in_cast(name: str) -> str:
    """Quotes a qualified name, since cuda-gdb cannot parse every one that it prints."""
    parts = re.fullmatch(r"(?:const )?(?P<name>.*?)(?P<rest>(?:\s*(?:\*|\bconst))*)", name.strip())
    assert parts
    return f"'{parts['name']}'{parts['rest']}" if re.search("::|<", parts["name"]) else name


def recognised(text: str, expression: str) -> Container | None:
    """Tells what kind of container a printed value is, if it is one."""
    if not SIGNS.search(text):
        return None
    own, it = printed.members(text), f"({expression})"
    names = list(own)
    if names == ["_M_impl"]:
        return _vector(text, printed.members(own["_M_impl"]), it)
    if names[:2] == ["_M_dataplus", "_M_string_length"]:
        return _text(f"{it}._M_dataplus._M_p", own["_M_string_length"])
    if names == ["_M_len", "_M_str"]:
        return _text(f"{it}._M_str", own["_M_len"])
    if names in (["_M_elems"], ["__elems_"]):
        return fixed_array(f"{it}.{names[0]}")
    if names == ["_M_t"] and "_Rb_tree_header" in text[: text.find("_M_header")]:
        return _tree(text, printed.members(printed.members(own["_M_t"]).get("_M_impl", "")))
    if names == ["_M_t"] and "__uniq_ptr_impl" in text:
        return _unique_pointer(text)
    if names == ["_M_h"]:
        return _hash_table(text, printed.members(own["_M_h"]))
    if names == ["_M_ptr", "_M_refcount"] and "__shared_ptr" in text:
        return _pointer(f"{it}._M_ptr", own["_M_ptr"])
    if names == ["_M_payload"]:
        engaged = printed.members(own["_M_payload"]).get("_M_engaged")
        held = {"true": f"{it}._M_payload._M_payload._M_value", "false": ""}
        return Holder(held[engaged]) if engaged in held else Damaged()
    if names == ["m_storage", "m_size"]:
        return _thrust_vector(text, own, it)
    return None


def wrapped_member(text: str) -> str:
    """Names the one array or pointer in a printed struct whose other members are plain numbers, if it is such."""
    members = printed.members(text).items()
    others = [(name, value) for name, value in members if value.startswith("0x") or number_in(value) is None]
    return others[0][0] if len(others) == 1 and others[0][1].startswith(("0x", "{")) else ""


def fixed_array(array: str) -> Items:
    return Items(array, f"(sizeof({array}) / sizeof({array}[0]))")


def _number(text: str | None) -> int:
    """Gives -1 for anything that is no address or count."""
    number = number_in((text or "").partition(" ")[0])
    return number if isinstance(number, int) else -1


def _is_sane(count: str | None) -> bool:
    return 0 <= _number(count) < _LONGEST_SANE


def _vector(text: str, parts: dict[str, str], it: str) -> Container | None:
    if list(parts)[-3:] != ["_M_start", "_M_finish", "_M_end_of_storage"]:
        return None
    if "_Bvector_base" in text[:30]:
        start, finish = printed.members(parts["_M_start"]), printed.members(parts["_M_finish"])
        bits = 8 * (_number(finish.get("_M_p")) - _number(start.get("_M_p"))) + _number(finish.get("_M_offset"))
        return Bits(f"{it}._M_impl._M_start._M_p", str(bits)) if _is_sane(str(bits)) else Damaged()
    first, end, limit = (_number(parts[name]) for name in ("_M_start", "_M_finish", "_M_end_of_storage"))
    if not 0 <= first <= end <= limit < first + _LONGEST_SANE:
        return Damaged()
    element = next(iter(printed.template_arguments(text, "_Vector_base")), "")
    return Items(f"{it}._M_impl._M_start", f"({it}._M_impl._M_finish - {it}._M_impl._M_start)", element)


def _text(start: str, length: str) -> Container:
    return Items(start, str(_number(length)), "char", is_text=True) if _is_sane(length) else Damaged()


def _tree(text: str, parts: dict[str, str]) -> Container | None:
    element = printed.template_arguments(text, "_Rb_tree_node")
    if not element or "_M_header" not in parts:
        return None
    leftmost, count = printed.members(parts["_M_header"]).get("_M_left"), parts.get("_M_node_count", "")
    if not _is_sane(count):
        return Damaged()
    # A map's element is a pair whose first type is const. A set's may be a pair too, but not such a one.
    pair = printed.template_arguments(element[0], "std::pair") if element[0].startswith("std::pair<") else [""]
    return Nodes(
        hex(_number(leftmost)), str(_number(count)), element[0], is_tree=True, has_keys=pair[0].endswith("const")
    )


def _hash_table(text: str, parts: dict[str, str]) -> Container | None:
    types = printed.template_arguments(text, "_Hashtable_base")
    if not types or "_M_before_begin" not in parts:
        return None
    key, element, *_ = types
    first, count = printed.members(parts["_M_before_begin"]).get("_M_nxt"), parts.get("_M_element_count", "")
    if not _is_sane(count):
        return Damaged()
    return Nodes(hex(_number(first)), str(_number(count)), element, is_tree=False, has_keys=key != element)


def _unique_pointer(text: str) -> Container | None:
    # Its pointer's name is ambiguous in an expression, so the address and the type are taken from the text.
    head = text[text.rfind("_Head_base<0, ") :]
    types, address = printed.template_arguments(head, "_Head_base"), re.search(r"_M_head_impl = (0x[0-9a-f]+)", head)
    return _pointer(f"(({type_in_cast(types[1])}){address[1]})", address[1]) if types and address else None


def _pointer(pointer: str, address: str) -> Holder:
    return Holder(f"(*{pointer})" if _number(address) else "", pointer, address.partition(" ")[0])


def _thrust_vector(text: str, own: dict[str, str], it: str) -> Container | None:
    element = printed.template_arguments(text, "vector_base")
    iterator = printed.members(printed.members(own["m_storage"]).get("m_begin", "")).get("m_iterator")
    if not element or not iterator:
        return None
    if not _is_sane(own["m_size"]):
        return Damaged()
    start = f"{it}.m_storage.m_begin.m_iterator"
    if not printed.is_struct(iterator):
        return Items(start, own["m_size"], element[0])
    # Without its address space, cuda-gdb would read the host's memory at that address.
    on_device = f"((@global {type_in_cast(element[0])} *){start}.m_iterator)"
    return Items(on_device, own["m_size"], element[0])
