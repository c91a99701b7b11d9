"""Lays out a struct from its C++ source, as far as that needs no compiler. The code then checks the result."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import product

from cudaview.binary.cubin import Parameter
from cudaview.binary.names import parameter_types
from cudaview.binary.signatures import without_comments
from cudaview.model.c_types import size_of

MOST_FIELDS = 4096
_MOST_FILES, _DEEPEST = 48, 8  # paths that are tried, and structs within structs
_NOISE = re.compile(r"\b(const|volatile|mutable|struct|typename|__restrict_?_?)\b|\b(public|private|protected)\s*:")
_NO_FIELD = re.compile(r"\s*(static|friend|template|enum|static_assert)\b|[^=]*(\(|\boperator\b)|\s*$")
_DECLARATOR = re.compile(r"(.*?)((?:\*\s*)*)(\w+)\s*((?:\[[^][]*\]\s*)*)", re.DOTALL)


class _NeedsCompiler(Exception):
    pass


class Headers:
    """Some source files, and then those that they include. Each is read only when a search gets that far."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], str]) -> None:
        self._paths, self._read, self._texts = list(dict.fromkeys(paths)), read, list[str]()

    def search(self, pattern: str) -> re.Match[str] | None:
        for number in range(_MOST_FILES):
            if number == len(self._paths):
                break
            if number == len(self._texts):
                self._open(self._paths[number])
            if found := re.search(pattern, self._texts[number]):
                return found
        return None

    def _open(self, path: str) -> None:
        self._texts.append(text := without_comments(self._read(path)))
        included = [quoted or nested for quoted, nested in re.findall(r'#\s*include\s*(?:"(.*)"|<(.*/.*h)>)', text)]
        for folder in (".", "..", "../include"):
            near = (posixpath.normpath(posixpath.join(posixpath.dirname(path), folder, name)) for name in included)
            self._paths += [other for other in dict.fromkeys(near) if other not in self._paths]


def fields_of(c_type: str, size: int, loads: Collection[tuple[int, int]], headers: Headers) -> tuple[Parameter, ...]:
    """Gives a struct's scalars, if they fill its `size` and fit each piece that the kernel `loads`.

    A field whose type is not found ends the list. Those before it then count only if the kernel loads one of them.
    """
    layout = _Layout(headers)
    try:
        layout.add(c_type, "", {}, 0)
        is_checked = layout.end == size
    except _NeedsCompiler:
        is_checked = layout.end < size and any(offset < layout.end for offset, _ in loads)
    edges = {edge for field in layout.fields for edge in (field.offset, field.offset + field.size)}
    in_fields = {at for field in layout.fields for at in range(field.offset, field.offset + field.size)}
    # A load may take several fields at once, or padding, but begins and ends inside none.
    is_cut = any(at in in_fields - edges for offset, length in loads for at in (offset, offset + length))
    return tuple(layout.fields) if is_checked and not is_cut else ()


class _Layout:
    def __init__(self, headers: Headers) -> None:
        self._headers, self.fields, self.end, self.alignment = headers, list[Parameter](), 0, 1

    def _place(self, fields: Iterable[Parameter], size: int, alignment: int) -> None:
        start = self.end + -self.end % alignment
        self.fields += (field._replace(offset=start + field.offset) for field in fields)
        self.end, self.alignment = start + size, max(self.alignment, alignment)
        if len(self.fields) > MOST_FIELDS:
            raise _NeedsCompiler

    def add(self, c_type: str, path: str, names: Mapping[str, str], depth: int) -> None:
        """Appends a value of any type. `names` has what the template's parameters and the aliases stand for."""
        c_type = " ".join(
            _NOISE.sub(" ", re.sub(r"(?<![:\w])\w+", lambda word: names.get(word[0], word[0]), c_type)).split()
        )
        bare, _, arguments = c_type.removesuffix(">").partition("<")
        name = re.escape(bare.rpartition("::")[2].strip())
        if size := size_of(c_type):
            self._place([Parameter(0, size, re.sub(r" ?\*", "*", c_type), path.removeprefix("."))], size, size)
        elif depth > _DEEPEST or not name.isidentifier():
            raise _NeedsCompiler
        elif depth and name == "dim3":
            for axis in "xyz":
                self.add("unsigned", f"{path}.{axis}", {}, depth)
        elif found := self._headers.search(
            rf"(?:template\s*<([^{{}};]*)>\s*)?(?<!enum )\b(?:struct|class)\s+(?:(?:alignas|__align__)\((\d+)\)\s*)?"
            rf"{name}\s*(?:final\s*)?(?::([^{{}};]*))?\{{|\benum\s+(?:class\s+)?{name}\s*(?::(?P<stored>[\w\s]+))?\{{"
            rf"|\busing\s+{name}\s*=(?P<alias>[^;]+);|\btypedef\s(?P<old>[^;{{}}]+)\b{name}\s*;"
        ):
            if found[0].startswith(("enum", "using", "typedef")):
                self.add(found["stored"] or found["alias"] or found["old"] or "int", path, {}, depth + 1)
            else:
                self._add_struct(found, parameter_types(f"({arguments})"), path, depth)
        else:
            raise _NeedsCompiler

    def _add_struct(self, head: re.Match[str], arguments: list[str], path: str, depth: int) -> None:
        parameters = [part.partition("=")[0].split()[-1] for part in parameter_types(f"({head[1] or ''})")]
        names, inner = dict(zip(parameters, arguments, strict=False)), _Layout(self._headers)
        inner.alignment = int(head[2] or 1)
        try:
            for base in parameter_types(f"({head[3] or ''})"):
                inner.add(re.sub(r"\b(public|private)\b", "", base), path, names, depth + 1)
            for statement in _statements(head.string, head.end()):
                inner._add_statement(statement, path, names, depth + 1)
        except _NeedsCompiler:
            if not depth:  # further in, a later field could move those before it, by its alignment
                self._place(inner.fields, inner.end, 1)
            raise
        self._place(inner.fields, inner.end + -inner.end % inner.alignment, inner.alignment)

    def _add_statement(self, statement: str, path: str, names: dict[str, str], depth: int) -> None:
        statement = _NOISE.sub(" ", statement).strip()
        if re.search(r"#|\b(union|virtual|alignas|__align__)\b", statement):
            raise _NeedsCompiler
        if alias := re.fullmatch(r"using\s+(?P<name>\w+)\s*=(?P<meant>.*)", statement, re.DOTALL) or re.fullmatch(
            r"(?:typedef\s(?P<meant>.*)\b(?P<name>\w+))", statement, re.DOTALL
        ):
            names[alias["name"]] = re.sub(r"(?<![:\w])\w+", lambda word: names.get(word[0], word[0]), alias["meant"])
        if alias or _NO_FIELD.match(statement) or re.fullmatch(r"\w+", statement):
            return
        c_type = ""
        for piece in parameter_types(f"({statement})"):
            parts = _DECLARATOR.fullmatch(piece.partition("=")[0].strip())
            c_type = c_type or (parts[1] if parts else "")
            extents = (
                [names.get(extent.strip(), extent) for extent in re.findall(r"\[(.*?)\]", parts[4])] if parts else []
            )
            counts = [
                int(digits[1]) for extent in extents if (digits := re.fullmatch(r"\s*(\d{1,4})[uUlL]*\s*", extent))
            ]
            if (
                not parts
                or c_type.rstrip().endswith(":")
                or len(counts) < len(extents)
                or math.prod(counts) > MOST_FIELDS
            ):
                raise _NeedsCompiler
            for indices in product(*map(range, counts)):
                self.add(c_type + parts[2], f"{path}.{parts[3]}" + "".join(f"[{at}]" for at in indices), names, depth)


def _statements(text: str, start: int) -> Iterator[str]:
    """Gives what stands in a struct's body, without anything that is between braces."""
    depth, statement = 0, ""
    for mark in re.finditer(r"([^{};]*)([{};])", text[start:]):
        statement += "" if depth else mark[1]
        depth += {"{": 1, "}": -1, ";": 0}[mark[2]]
        if depth < 0:
            return
        if not depth and (mark[2] == ";" or "(" in statement.partition("=")[0] or "operator" in statement):
            yield statement
            statement = ""
