"""Evaluates a formula as a report prints it, for one lane of a planted bug."""

from __future__ import annotations

import ast
import math
import re

import numpy as np

from tests.rig.dumpfile import extent
from tests.rig.zoo.placement import Placement
from tests.rig.zoo.planting import Buffer, Fields, InShared, Scalar, Table, leaves

NAME = r"(?:[A-Za-z_]\w*(?:\.<byte \d+>|(?:\.\w+)*)|<compiled argument \d+>)"
ELEMENT = rf"({NAME})\[(-?[\d,]+|…)\]"
MOST_ITERATIONS = 2048
_DIVISIONS = {"Mod": np.fmod, "Div": lambda left, right: (left - np.fmod(left, right)) // right}
_CALLS = {"tl.program_id": "blockIdx", "tl.num_programs": "gridDim"}


class _AsInC(ast.NodeTransformer):
    """Division rounds towards zero, in Triton too."""

    def visit_BinOp(self, node):
        name = type(self.generic_visit(node).op).__name__
        return ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name in _DIVISIONS else node


class Opaque(Exception):
    """The formula has a part that the report does not spell out."""


def number(text: str) -> int:
    return int(text.replace(",", ""), 0)


class Scope:
    """What the names in a report stand for."""

    def __init__(self, placement: Placement, block: tuple[int, ...], thread: tuple[int, ...]) -> None:
        self._placement, self._bug = placement, placement.bug
        sizes = {"gridDim": extent(self._bug.grid), "blockDim": extent(self._bug.block)}
        self._builtins = {"blockIdx": block, "threadIdx": thread, **sizes}
        self.variables: dict[str, int | None] = {}  # those that the report says were loaded

    def argument(self, name: str):
        """Gives the planted argument or field of that name. Raises LookupError if there is none."""
        path, _, byte = name.removesuffix(">").partition(".<byte ")
        whole, *fields = path.split(".")
        unnamed = "<compiled argument " if self._bug.is_triton else "arg"
        named = {f"{unnamed}{at}": given for at, given in enumerate(self._bug.arguments)}
        given = (named | {given.name: given for given in (*self._bug.arguments, *self._bug.shared_arrays)})[whole]
        for field in fields:
            given = {member.name: member for member in getattr(given, "fields", ())}[field]
        if not byte:
            return given
        fields, at = {}, 0
        for field in leaves(given) if isinstance(given, Fields) else ():
            size = np.dtype(field.type).itemsize if isinstance(field, Scalar) else 8
            at += -at % size
            fields[at], at = field, at + size
        return fields[int(byte)]

    def loaded(self, name: str, element: str) -> int:
        array = self.argument(name)
        contents = self._placement.contents(array) if isinstance(array, Buffer | Table) else None
        if element == "…" or not contents or getattr(array, "type", "i")[0] not in "iu":
            raise Opaque
        return int(np.frombuffer(contents, getattr(array, "type", "u8"))[number(element)])

    def _value(self, name: str) -> int:
        if name in self.variables:
            if self.variables[name] is None:
                raise Opaque
            return self.variables[name]
        given = self.argument(name)
        if isinstance(given, InShared):
            raise Opaque
        return int(given.value) if isinstance(given, Scalar) else self._placement.value(given)

    def values(self, formula: str, iteration: int | None = None) -> np.ndarray:
        """Gives all that it can be. An iteration that is not stated, and each `tl.arange`, may be any in its range."""
        ranges, free = formula.count("tl.arange(…)"), {}
        constants = [abs(value) for value in self._bug.constants.values() if isinstance(value, int) and value] or [1]

        def term(match: re.Match[str]) -> str:
            if match["range"] or (match["name"] == "iteration" and iteration is None):
                is_last = match["range"] and sum(key.startswith("r") for key in free) == ranges - 1
                count = min(math.prod(constants), 1 << (16 if ranges == 1 else 14)) if is_last else max(constants)
                key = f"r{len(free)}" if match["range"] else "iteration"
                size = count if match["range"] else MOST_ITERATIONS
                free.setdefault(key, np.arange(size).reshape(-1, *[1] * len(free)))
                return key
            if match["call"]:
                return str(self._builtins[_CALLS[match["call"]]][int(match["axis"])])
            if match["builtin"]:
                return str(self._builtins[match["builtin"]]["xyz".index(match["xyz"])])
            if match["extreme"]:
                return f"np.{match['extreme']}imum("
            if element := re.fullmatch(ELEMENT, match[0]):
                return f"({self.loaded(*element.groups())})"
            return f"({iteration if match['name'] == 'iteration' else self._value(match['name'])})"

        if re.search(r"(?<!arange\()…|a loaded value|f\(threadIdx\)", formula):
            raise Opaque
        code = re.sub(
            r"(?P<range>tl\.arange\(…\))|(?P<call>tl\.program_id|tl\.num_programs)\((?P<axis>\d)\)"
            r"|(?P<builtin>(?:block|thread|grid)(?:Idx|Dim))\.(?P<xyz>[xyz])|(?:tl\.)?(?P<extreme>min|max)(?:imum)?\("
            rf"|{ELEMENT}|(?P<name>{NAME})",
            term,
            formula.replace("//", "/"),
        )
        tree = ast.fix_missing_locations(_AsInC().visit(ast.parse(code, mode="eval")))
        return np.asarray(eval(compile(tree, "formula", "eval"), {"np": np, **_DIVISIONS, **free}), np.int64)
