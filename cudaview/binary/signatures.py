"""The names of a kernel's parameters, from its source or from what its compiler left. Doubt gives no name."""

from __future__ import annotations

import ast
import io
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

_LONGEST_LINE = 200
MOST_SCRATCH = 2  # pointers that Triton adds after the user's arguments: none at first, one from 3.3, two from 3.5
_LONGEST_SIGNATURE = 60  # lines
_TRITON_TYPES = {"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "i64": "long", "f32": "float"}
_TRITON_TYPES |= {"f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const", "volatile"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_QUALIFIER = re.compile(r"\b(__restrict__|__restrict|__grid_constant__)\b|\[\[.*?\]\]")


class Declared(NamedTuple):
    """One parameter. Either part is empty where it is not known."""

    name: str = ""
    type: str = ""  # as C spells it


def from_triton_ir(text: str, kernel: str) -> list[Declared]:
    """Reads a kernel's arguments from a .ttgir file in Triton's cache. It has their names from 3.5 on."""
    header = re.search(rf"tt\.func public @{re.escape(kernel)}\((.*)", text)
    declared = []
    for name, kind in re.findall(r"%([\w.]+): (\S+?)(?=[ ,)]|$)", header[1] if header else ""):
        target = re.fullmatch(r"!tt\.ptr<(\w+)>?", kind)
        c_type = f"{_TRITON_TYPES.get(target[1], 'void')}*" if target else _TRITON_TYPES.get(kind, "")
        declared.append(Declared("" if re.fullmatch(r"arg\d+", name) else name, c_type))
    return declared


def from_python(source: str, kernel: str, line: int, types: Sequence[str], scratch: int | None = None) -> list[str]:
    """Reads the arguments from the `def` that holds `line`, given the types of all that the compiled kernel takes.

    Triton drops an argument that is None or 1, so a `def` names them all only if none can have been dropped. Otherwise
    it names the pointers at its start that the kernel cannot do without.
    """
    function = _function_at(source, kernel, line)
    if not function:
        return []
    parameters = [*function.args.posonlyargs, *function.args.args]
    names = [each.arg for each in parameters if not each.annotation or "constexpr" not in ast.unparse(each.annotation)]
    if scratch is None:
        scratch = 0
        while scratch < min(MOST_SCRATCH, len(types)) and types[-1 - scratch] in ("", "void*"):
            scratch += 1
    has_structs = "void*" in types and "" in types  # a tensor descriptor is passed as several arguments
    if len(names) + scratch == len(types) and not has_structs:
        return names
    needed, certain = _pointers_in_use(function), []
    for name, kind in zip(names, types, strict=False):
        if name not in needed or not kind.endswith("*"):
            break
        certain.append(name)
    return certain


def _function_at(source: str, kernel: str, line: int) -> ast.FunctionDef | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as of an invalid escape in the user's strings
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == kernel:
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if first <= line <= (node.end_lineno or 0):
                return node
    return None


def _pointers_in_use(function: ast.FunctionDef) -> set[str]:
    """The parameters that an address starts from, and that are added to or used outside any `if`, so are not None."""
    origins: dict[str, str] = {}

    def origin(value: ast.expr) -> str:
        while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):
            value = value.left
        return origins.get(value.id, value.id) if isinstance(value, ast.Name) else ""

    bases, always = set(), set()
    conditional = {
        part for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp) for part in ast.walk(node)
    }
    placed = [node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.Call)]
    for node in sorted(placed, key=lambda node: (node.lineno, isinstance(node, ast.Assign))):
        if isinstance(node, ast.Assign):
            used = origin(node.value) if isinstance(node.value, ast.BinOp) else ""
            origins |= {target.id: origin(node.value) for target in node.targets if isinstance(target, ast.Name)}
        elif node.args and re.fullmatch(r"tl\.(load|store|atomic_\w+|make_block_ptr)", ast.unparse(node.func)):
            used = origin(node.args[0])
            bases.add(used)
        else:
            continue
        if node not in conditional:
            always.add(used)
    return bases & always


def from_cuda(source: str, kernel: str, line: int) -> list[Declared]:
    """Reads the arguments of the C++ kernel whose code starts at `line`. `kernel` has no scope or template."""
    lines = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", source).split("\n")
    first = max(line - _LONGEST_SIGNATURE, 0)
    before, text = "\n".join(lines[first:line]), "\n".join(lines[first : line + _LONGEST_SIGNATURE])
    starts = [name.end() for name in re.finditer(rf"\b{re.escape(kernel)}\s*\(", before)]
    pieces = _parameter_texts(text[starts[-1] :]) if starts else []
    if any("#" in piece or "..." in piece for piece in pieces):  # then the preprocessor or a template decides
        return []
    return [_declared(piece) for piece in pieces]


def _parameter_texts(text: str) -> list[str]:
    """What stands between the commas, up to the closing bracket. There is nothing unless a body follows."""
    pieces, depth, start = [], 0, 0
    for mark in re.finditer(r"[(<\[{]|[)>\]}]|,", text):
        if mark[0] in "(<[{":
            depth += 1
        elif depth:
            depth -= mark[0] != ","
        else:
            pieces.append(text[start : mark.start()])
            start = mark.end()
            if mark[0] != ",":
                return pieces if mark[0] == ")" and re.match(r"\s*(noexcept\s*)?\{", text[start:]) else []
    return []


def _declared(piece: str) -> Declared:
    text = " ".join(_QUALIFIER.sub(" ", piece.partition("=")[0]).split())
    parts = re.fullmatch(r"(.*[\s*&>])(\w+)(\[\w*\])?", text)
    if not parts or parts[2] in _TYPE_WORDS or parts[1].strip() in ("const", "volatile", "struct"):
        return Declared()
    kind = " ".join(re.sub(r"\b(const|volatile)\b", "", parts[1]).split())
    return Declared(parts[2], re.sub(r" ?\*", "*", kind) + ("*" if parts[3] else ""))


def from_dwarf(image: bytes, symbol: str) -> list[str]:
    """Reads a kernel's arguments from the debug information of a build with -G."""
    from elftools.elf.elffile import ELFFile

    try:
        dwarf = ELFFile(io.BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False)
        for unit in dwarf.iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if entry.tag == "DW_TAG_subprogram" and symbol in _names_of(entry):
                    parameters = [child for child in entry.iter_children() if child.tag == "DW_TAG_formal_parameter"]
                    return [next(iter(_names_of(parameter)), "") for parameter in parameters]
    except Exception:  # pyelftools raises errors of every kind for a damaged image
        return []
    return []


def _names_of(entry: object) -> list[str]:
    attributes = getattr(entry, "attributes", {})
    kinds = ("DW_AT_name", "DW_AT_MIPS_linkage_name", "DW_AT_linkage_name")
    return [attributes[kind].value.decode(errors="replace") for kind in kinds if kind in attributes]


def loaded_into(line: str, array: str) -> str:
    """The variable that a line of source sets to an element of an array, and to nothing more, if any."""
    line, name = re.split(r"//|#", line[:_LONGEST_LINE])[0], re.escape(array)
    start = re.match(rf"\s*(?:[\w:<>]+[\s*]+)*?(\w+)\s*=\s*(?=tl\.load\(\s*{name}\b|(?:__ldg\(&)?{name}\[)", line)
    if not start:
        return ""
    rest, removed = line[start.end() :], 1
    while removed:  # from the innermost brackets outwards
        rest, removed = re.subn(r"\([^()\[\]]*\)|\[[^()\[\]]*\]", "", rest)
    return start[1] if re.fullmatch(r"(tl\.load(\.to)?|\w+)\s*;?\s*", rest) else ""
