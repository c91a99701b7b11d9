"""Writes what a user typed as an expression that cuda-gdb can evaluate on a GPU.

cuda-gdb has no symbols for an optimised kernel, so each argument stands as the value that it was launched with. It can
call no function there, and has no type for a half, so those are written out as arithmetic.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cudaview.errors import CommandError
from cudaview.model.arguments import element_of, number_of, value_text
from cudaview.model.arrays import element_named, plain_type
from cudaview.model.program import Variable
from cudaview.model.reals import SMALL_FLOATS, SmallFloat
from cudaview.model.state import Argument, SharedVariable

_C_TYPES = {"int8": "signed char", "int16": "short", "int32": "int", "int64": "long long"}
_C_TYPES |= {f"u{name}": f"unsigned {c_type.removeprefix('signed ')}" for name, c_type in _C_TYPES.items()}
_C_TYPES |= {name: f"unsigned {'short' if kind.bits == 16 else 'char'}" for name, kind in SMALL_FLOATS.items()}
_C_TYPES |= {"float": "float", "double": "double"}
_ABSOLUTE = "({0} < 0 ? -{0} : {0})"
_FUNCTIONS = {"isnan": "({0} != {0})", "isinf": "({0} == {0} && {0} - {0} != 0)", "isfinite": "({0} - {0} == 0)"}
_FUNCTIONS |= dict.fromkeys(("abs", "fabs", "fabsf"), _ABSOLUTE)
_PATH = r"[A-Za-z_]\w*(?:\.\w+|\[\d+\])*"
# Quoted text, a member, a register, a space and a number are matched first, so that they are not taken for names.
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\.|->|::)\s*\w+|\$\w+|@(?:global|shared|local|generic|constant)\b|\d\w*"""
    rf"|\(\(\s*(?P<outer>[\w: ]+?)\s*\*\s*\)\s*(?P<bracketed>{_PATH})\)"
    rf"|(?:\(\s*(?P<cast>[\w: ]+?)\s*\*\s*\)\s*)?(?P<path>{_PATH})"
)
_DEREFERENCE = re.compile(r"(^|[^\w\s)\]])\s*\*\s*[\w(]|\)\s*\[|\]\s*@")
_BUILT_IN = re.compile(r"threadIdx|blockIdx|blockDim|gridDim|warpSize|(un)?signed|char|short|int|long|float|double")
_NO_SYMBOL = re.compile(r'No symbol "(\w+)" in current context\.')
_MOST_NAMES = 12


class Spelling(NamedTuple):
    text: str
    element: str = ""  # what it points to, if cuda-gdb has no type for that


def has_names(expression: str) -> bool:
    """Whether an expression has more than numbers, registers and coordinates in it."""
    paths = (token["path"] or token["bracketed"] for token in _TOKEN.finditer(expression))
    return any(not _BUILT_IN.fullmatch(re.split(r"[.\[]", path)[0]) for path in paths if path)


class Symbols:
    """The names that cudaview adds to cuda-gdb's own, in one launch of a kernel."""

    def __init__(
        self, arguments: Sequence[Argument] = (), shared: Sequence[SharedVariable] = (), why_no_locals: str = ""
    ) -> None:
        # With debug information there are no `arguments`, since cuda-gdb has them all.
        self.why_no_locals, self.shared = why_no_locals, {variable.name: variable for variable in shared}
        self.arguments = arguments
        self._arguments: dict[str, Argument] = {}
        for position, argument in enumerate(arguments):
            if argument.name or argument.candidates is None:
                self._arguments[argument.name or f"arg{position}"] = argument
            elif argument.candidates:  # Triton drops some, so its position is not the `def`'s
                self._arguments[f"<{' or '.join(argument.candidates)} #{position}>"] = argument
        self.scalars = {name: each for name, each in self._arguments.items() if not each.fields}
        for name, whole in self._arguments.items():
            self.scalars |= {f"{name}.{field.name}": field for field in whole.fields}

    def variables(self, opened: Collection[tuple[str, str]]) -> tuple[Variable, ...]:
        return tuple(_variable(name, argument, opened) for name, argument in self._arguments.items())

    def whole(self, expression: str, opened: Collection[tuple[str, str]] = ()) -> Variable | None:
        """Gives the argument that an expression names, if that is a struct, which no literal can stand for."""
        argument = self._arguments.get(name := expression.strip())
        is_struct = argument and (argument.fields or len(argument.data) > 8)
        return _variable(name, argument, opened) if argument and is_struct else None

    def wrapped_pointer(self, expression: str) -> str:
        """Gives the one pointer in an argument that is a struct. Any other expression stays as it is."""
        whole = self._arguments.get(name := expression.strip())
        pointers = [field.name for field in whole.fields if field.type.endswith("*")] if whole else []
        return f"{name}.{pointers[0]}" if len(pointers) == 1 else expression

    def explained(self, error: str) -> str:
        """Says why there is no such symbol. Any other error of cuda-gdb's stays as it is."""
        if not self.why_no_locals or not (missing := _NO_SYMBOL.search(error)):
            return error
        if missing[1] in self.shared:
            return f"`{missing[1]}` is in shared memory, and can be opened only as a whole array."
        names = [name for name in self._arguments if name.isidentifier()]
        known = f" The arguments are {', '.join(names[:_MOST_NAMES])}." if names else ""
        return f"`{missing[1]}` is not there. {self.why_no_locals}{known}"

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except CommandError as error:
            error.args = (self.explained(str(error)),)
            raise

    def spelled(self, expression: str) -> Spelling:
        """Leaves alone whatever it does not know, for cuda-gdb to judge. Raises CommandError."""
        bare: list[str] = []
        text = self._rewritten(expression, bare)
        if bare and _DEREFERENCE.search(expression):
            raise CommandError(f"cuda-gdb has no type for a {bare[0]}. Index the pointer itself, as in p[i + 1].")
        return Spelling(text, bare[0] if len(bare) == 1 else "")

    def _rewritten(self, text: str, bare: list[str]) -> str:
        # `bare` gets the element of each pointer to small floats that is not indexed.
        pieces, position = [], 0
        while token := _TOKEN.search(text, position):
            piece, end = self._operand(token, bare)
            pieces += [text[position : token.start()], piece]
            position = end
        return "".join([*pieces, text[position:]])

    def _operand(self, token: re.Match[str], bare: list[str]) -> tuple[str, int]:
        """Gives the text for a token and what belongs to it, and where that ends."""
        text, group = token.string, "bracketed" if token["bracketed"] else "path"
        path, cast = token[group] or "", token["outer"] or token["cast"]
        if path in _FUNCTIONS and not cast and (end := _group_end(text, token.end(), "()")):
            return _FUNCTIONS[path].format(self._rewritten(text[token.end() : end], bare)), end
        cuts = [len(path), *reversed([cut.start() for cut in re.finditer(r"[.\[]", path)])]
        name = next((path[:cut] for cut in cuts if path[:cut] in self.scalars or path[:cut] in self._arguments), "")
        if not name:
            return token[0], token.end()
        if name not in self.scalars or len(self.scalars[name].data) > 8:
            fields = [other for other in self.scalars if other.startswith(f"{name}.")]
            those = f"Name one of {', '.join(fields[:_MOST_NAMES])}." if fields else "Its fields are not known."
            raise CommandError(f"`{name}` is a struct. {those}")
        argument = self.scalars[name]
        is_cast = bool(cast) and name == path
        if not (argument.type.endswith("*") or is_cast):
            return text[token.start() : token.start(group)] + _literal(name, argument), token.start(group) + len(name)
        before = "" if is_cast else text[token.start() : token.start(group)]
        end = token.end() if is_cast else token.start(group) + len(name)
        element = element_named(plain_type(cast if is_cast else argument.type[:-1]))
        pointer = f"((@generic {_C_TYPES.get(element, 'void')} *){int.from_bytes(argument.data, 'little'):#x})"
        if not element and (re.match(r"\s*[-+\[]", text[end:]) or re.search(r"\+\s*$", text[: token.start()])):
            raise CommandError(f"`{name}` points to no plain number. Give it a type, as in ((float *){name})[0].")
        if element in SMALL_FLOATS and (index_end := _group_end(text, end, "[]")) and text[: token.start()][-1:] != "&":
            return before + _decoded(
                pointer + self._rewritten(text[end:index_end], bare), SMALL_FLOATS[element]
            ), index_end
        bare += [element] if element in SMALL_FLOATS else []
        return before + pointer, end


def _group_end(text: str, start: int, brackets: str) -> int:
    """Gives the position past the bracket that closes the one at `start`, or 0 if none opens there."""
    depth = 0
    for position in range(start, len(text)):
        depth += {brackets[0]: 1, brackets[1]: -1}.get(text[position], 0)
        if depth <= 0:
            return position + 1 if position > start else 0
    return 0


def _literal(name: str, argument: Argument) -> str:
    number, element = number_of(argument), element_of(argument)
    if number is None:
        raise CommandError(f"The type of `{name}` is not known. Its bits are {value_text(argument)}.")
    if isinstance(number, int):
        return str(number) if element == "int32" and number >= 0 else f"(({_C_TYPES.get(element, 'long')}){number})"
    written = {"nan": "0.0 / 0", "inf": "1.0 / 0", "-inf": "-1.0 / 0"}.get(repr(number), repr(number))
    return f"(({'double' if element == 'double' else 'float'})({written}))"


def _decoded(raw: str, kind: SmallFloat) -> str:
    """Writes `SmallFloat.value` in C."""
    top, full = (1 << kind.exponent_bits) - 1, (1 << kind.fraction_bits) - 1
    exponent, fraction = f"({raw} >> {kind.fraction_bits} & {top})", f"({raw} & {full})"
    # A shift has room for 5 bits of the exponent.
    powers = [f"({exponent} & {bit} ? {2.0**bit!r} : 1)" for bit in (32, 64, 128) if bit < top]
    normal = " * ".join([f"({fraction} + {full + 1}) * {kind.unit / 2!r}", f"(1LL << ({exponent} & 31))", *powers])
    is_special = f"{exponent} == {top}" + ("" if kind.has_infinity else f" && {fraction} == {full}")
    size = f"{is_special} ? ({fraction} ? 0.0 : 1.0) / 0 : {exponent} ? {normal} : {fraction} * {kind.unit!r}"
    return f"((float)(({raw} >> {kind.bits - 1} ? -1 : 1) * ({size})))"


def _variable(name: str, argument: Argument, opened: Collection[tuple[str, str]]) -> Variable:
    if not argument.fields:
        return Variable(name, value_text(argument), argument.type, expression=name)
    fields = tuple(
        Variable(field.name, value_text(field), field.type, expression=f"{name}.{field.name}")
        for field in argument.fields
    )
    value = "{" + ", ".join(f"{field.name} = {field.value}" for field in fields) + "}"
    return Variable(name, value, argument.type, (name, ""), fields if (name, "") in opened else None, expression=name)
