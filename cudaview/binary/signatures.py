"""The names of a kernel's parameters, from its source or from what its compiler left. Doubt gives no name."""

from __future__ import annotations

import re
from typing import NamedTuple

_LONGEST_LINE = 200
_LONGEST_SIGNATURE = 60  # lines
_TRITON_TYPES = {"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "i64": "long", "f32": "float"}
_TRITON_TYPES |= {"f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}
_TRITON_TYPES |= {"f8E4M3FN": "__nv_fp8_e4m3", "f8E5M2": "__nv_fp8_e5m2"}
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const", "volatile"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_QUALIFIER = re.compile(r"\b(__restrict__|__restrict|__grid_constant__)\b|\[\[.*?\]\]")


class Declared(NamedTuple):
    """One parameter. Either part is empty where it is not known."""

    name: str = ""
    type: str = ""  # as C spells it
    is_pack: bool = False  # it stands for any number of them


def from_triton_ir(text: str, kernel: str) -> list[Declared]:
    """Reads a kernel's arguments from a .ttgir file in Triton's cache. It has their names from 3.5 on."""
    header = re.search(rf"tt\.func public @{re.escape(kernel)}\((.*)", text)
    declared = []
    for name, kind in re.findall(r"%([\w.]+): (\S+?)(?=[ ,)]|$)", header[1] if header else ""):
        target = re.fullmatch(r"!tt\.ptr<(\w+)>?", kind)
        c_type = f"{_TRITON_TYPES.get(target[1], 'void')}*" if target else _TRITON_TYPES.get(kind, "")
        declared.append(Declared("" if re.fullmatch(r"arg\d+", name) else name, c_type))
    return declared


def from_cuda(source: str, kernel: str, line: int) -> list[Declared]:
    """Reads the arguments of the C++ kernel whose code starts at `line`. `kernel` has no scope or template."""
    lines = without_comments(source).split("\n")
    first = max(line - _LONGEST_SIGNATURE, 0)
    before, text = "\n".join(lines[first:line]), "\n".join(lines[first : line + _LONGEST_SIGNATURE])
    starts = [name.end() for name in re.finditer(rf"\b{re.escape(kernel)}\s*\(", before)]
    pieces = _parameter_texts(text[starts[-1] :]) if starts else []
    if any("#" in piece for piece in pieces):  # then the preprocessor decides
        return []
    return [Declared(is_pack=True) if "..." in piece else _declared(piece) for piece in pieces]


def without_comments(source: str) -> str:
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", source)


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
