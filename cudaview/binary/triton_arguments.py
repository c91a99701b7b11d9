"""Matches the parameters of a Triton `def` to the arguments of its compiled kernel.

Triton drops an argument that is None or 1, and keeps the order of the rest. So each is matched by its kind, by the
lines on which it is used, and by the ids that it is multiplied with. Where several matchings fit alike, all are given.
"""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from cudaview.binary.ptx import PtxInstruction
from cudaview.binary.sass.graph import postorder

MOST_SCRATCH = 2  # pointers that Triton adds after the user's arguments: none at first, one from 3.3, two from 3.5
_MOST_PARAMETERS = 200
_ACCESS = re.compile(r"tl\.(load|store|atomic_\w+|make_block_ptr)")
_IDS = {"%ctaid.x": "0", "%ctaid.y": "1", "%ctaid.z": "2", "%tid.x": "range"}

Ids = frozenset[str]  # what a value varies with: axes of the grid, "range" and "load"


class Compiled(NamedTuple):
    """How the compiled kernel uses one argument."""

    type: str
    is_used: bool | None = None  # None without PTX
    lines: frozenset[int] = frozenset()  # of the `def`
    factors: frozenset[Ids] = frozenset()  # what it is multiplied with


def compiled_uses(
    kernel: str, types: Sequence[str], code: Sequence[PtxInstruction], source_lines: Mapping[int, set[int]]
) -> list[Compiled]:
    """Reads the PTX. `source_lines` has the lines of the `def` that each of its lines came from, if known."""
    writers, readers = defaultdict[str, list[str]](list), defaultdict[str, list[int]](list)
    for at, instruction in enumerate(code):
        for register in instruction.results:
            writers[register] += ["load"] if instruction.opcode == "ld" else instruction.sources
        for register in instruction.sources:
            readers[register].append(at)
    arguments = {register for each in code if "_param_" in "".join(each.sources) for register in each.results}

    def copies(register: str) -> list[str]:
        copying = (code[at] for at in readers[register])
        return [
            copy for each in copying if each.opcode in ("mov", "cvt") or "%" not in register for copy in each.results
        ]

    @cache
    def ids(register: str) -> Ids:
        leaves = postorder([register], lambda part: () if part in arguments else writers[part])
        return frozenset(_IDS.get(leaf, leaf) for leaf in leaves if leaf in _IDS or leaf == "load")

    def later(at: int) -> list[int]:
        # An instruction that ptxas has merged into another has no line.
        return [] if code[at].line in source_lines else [use for result in code[at].results for use in readers[result]]

    found = []
    for position, kind in enumerate(types):
        held = set(postorder([f"{kernel}_param_{position}"], copies))
        uses = [at for register in held for at in readers[register] if held.isdisjoint(code[at].results)]
        lines = frozenset(line for at in postorder(uses, later) for line in source_lines.get(code[at].line, ()))
        products = (code[at].sources[:2] for at in uses if code[at].opcode in ("mul", "mad"))
        factors = frozenset(ids(other) for pair in products if held & set(pair) for other in set(pair) - held)
        found.append(Compiled(kind, bool(uses) if code else None, lines, factors))
    return found


class _Definition:
    """How a `def` uses its parameters. It takes no account of the order of statements."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.mentions: defaultdict[str, set[int]] = defaultdict(set)
        self.factors: defaultdict[str, set[Ids]] = defaultdict(set)
        self.pointers, self.numbers, self.needed = set[str](), set[str](), set[str]()
        self._values: defaultdict[str, list[ast.expr]] = defaultdict(list)
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        conditional = {part for node in nodes if isinstance(node, ast.If | ast.IfExp) for part in ast.walk(node)}
        for node in nodes:
            self._note_assignment(node)
        for node in nodes:
            self._note_use(node, node not in conditional)
        accesses = (node for node in nodes if _is_access(node) and node not in conditional)
        stores = (node for node in accesses if "tl.load" not in ast.unparse(node)[:7])
        self.live = {name for store in stores for name in self._made_from(_names(store))}

    def _note_assignment(self, node: ast.AST) -> None:
        if isinstance(node, ast.stmt):
            own = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            lines = range(node.lineno, max((part.end_lineno or 0 for part in own), default=0) + 1)
            for name in (name for part in own for name in _names(part)):
                self.mentions[name].update(lines)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For):
            value = node.iter if isinstance(node, ast.For) else node.value
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                is_paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
                pairs = zip(target.elts, value.elts, strict=False) if is_paired else [(target, value)]  # type: ignore[attr-defined, union-attr]
                for name, part in ((name, part) for names, part in pairs for name in _names(names) if part):
                    self._values[name].append(part)

    def _note_use(self, node: ast.AST, is_sure: bool) -> None:
        operands: list[ast.expr] = []
        if isinstance(node, ast.Call) and node.args and _is_access(node):
            self.pointers.update(postorder(_starts(node.args[0]), self._earlier_starts))
            operands = node.args[:1]
        elif isinstance(node, ast.BinOp | ast.AugAssign):
            operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]
            if isinstance(node.op, ast.Mult | ast.FloorDiv | ast.Div | ast.Mod):
                self.numbers.update(part.id for part in operands if isinstance(part, ast.Name))
            for factor, other in (operands, operands[::-1]) if isinstance(node.op, ast.Mult) else ():
                if isinstance(factor, ast.Name):
                    self.factors[factor.id].add(self._ids(other))
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            self.numbers.update(part.id for part in (node.left, *node.comparators) if isinstance(part, ast.Name))
        self.needed.update(part.id for part in operands if is_sure and isinstance(part, ast.Name))

    def _earlier_starts(self, name: str) -> list[str]:
        return [start for value in self._values[name] for start in _starts(value)]

    def _made_from(self, names: Iterable[str]) -> list[str]:
        return postorder(names, lambda name: [source for value in self._values[name] for source in _names(value)])

    def _ids(self, value: ast.expr) -> Ids:
        def parts(node: ast.AST) -> list[ast.AST]:
            if isinstance(node, ast.Name):
                return [*self._values[node.id]]
            return [] if _is_access(node) else [*ast.iter_child_nodes(node)]

        calls = (ast.unparse(node) for node in postorder(list[ast.AST]([value]), parts) if isinstance(node, ast.Call))
        found = (re.match(r"tl\.(?:program_id\((?:axis=)?(\d)|a(range)|(load))", call) for call in calls)
        return frozenset(match[match.lastindex or 0] for match in found if match)

    def affected_lines(self, name: str) -> set[int]:
        """Gives the lines that use anything that is made from a parameter."""
        return {line for other in list(self.mentions) if name in self._sources[other] for line in self.mentions[other]}

    @cached_property
    def _sources(self) -> defaultdict[str, set[str]]:
        return defaultdict(set, {name: set(self._made_from([name])) for name in self.mentions})

    def fit(self, name: str, argument: Compiled) -> float:
        """Scores a match. Minus infinity rules it out."""
        is_pointer = argument.type.endswith("*")
        if name in self.numbers if is_pointer else self.cannot_be_dropped(name):
            return -math.inf
        score = 0 if is_pointer == (name in self.pointers - self.numbers) or name not in self.pointers else -2
        if argument.is_used is False:
            return score - 2 * (name in self.live)
        if argument.is_used and not self.mentions[name]:
            return -math.inf
        if argument.lines:
            score += (
                2 if argument.lines & self.mentions[name] else 0 if argument.lines & self.affected_lines(name) else -3
            )
        return score + bool(argument.factors & self.factors[name])

    def cannot_be_dropped(self, name: str) -> bool:
        """Says whether it is a pointer that is used outside any `if`, and so is not None."""
        return name in self.pointers and name in self.needed and name not in self.numbers


def _names(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


def _is_access(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_ACCESS.fullmatch(ast.unparse(node.func)))


def _starts(value: ast.expr) -> list[str]:
    """Gives the variable that a sum starts with, as an address does with its pointer."""
    while isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):
        value = value.left
    return [value.id] if isinstance(value, ast.Name) else []


def candidates(
    source: str,
    kernel: str,
    line: int,
    types: Sequence[str],
    uses: Callable[[], Sequence[Compiled]],
    scratch: int | None,
) -> list[tuple[str, ...]]:
    """Gives the names that each argument may have, from the `def` that holds `line`. The list may end early."""
    function = _function_at(source, kernel, line)
    parameters = [*function.args.posonlyargs, *function.args.args] if function else []
    names = [each.arg for each in parameters if not each.annotation or "constexpr" not in ast.unparse(each.annotation)]
    if not function or len(names) > _MOST_PARAMETERS:
        return []
    if scratch is None:
        scratch = 0
        while scratch < min(MOST_SCRATCH, len(types)) and types[-1 - scratch] in ("", "void*"):
            scratch += 1
    has_structs = "void*" in types and "" in types  # a tensor descriptor is passed as several arguments
    if len(names) + scratch == len(types) and not has_structs:
        return [(name,) for name in names]
    definition = _Definition(function)
    if has_structs or "void*" not in types:
        pairs = takewhile(
            lambda pair: definition.cannot_be_dropped(pair[0]) and pair[1].endswith("*"),
            zip(names, types, strict=False),
        )
        return [(name,) for name, _ in pairs]
    return _matched(definition, names, uses(), scratch)


def _matched(
    definition: _Definition, names: list[str], arguments: Sequence[Compiled], scratch: int
) -> list[tuple[str, ...]]:
    """Aligns two sequences, and gives each argument every name that some best alignment gives it."""
    State = tuple[int, int]  # how many names and arguments have been passed

    def moves(state: State) -> list[tuple[float, State]]:
        name, argument = state
        if name == len(names):
            return []
        dropping = [] if definition.cannot_be_dropped(names[name]) else [(0.0, (name + 1, argument))]
        if argument == len(arguments):
            return dropping
        # Scratch is never used as an array, so an unused pointer at the end is rather taken for that.
        is_like_scratch = argument >= len(arguments) - scratch and not arguments[argument].lines
        return [
            (definition.fit(names[name], arguments[argument]) - is_like_scratch / 2, (name + 1, argument + 1)),
            *dropping,
        ]

    @cache
    def best(state: State) -> float:
        if state[0] == len(names):
            return 0 if state[1] >= len(arguments) - scratch else -math.inf
        return max((score + best(after) for score, after in moves(state) if score > -math.inf), default=-math.inf)

    def best_moves(state: State) -> list[State]:
        return [after for score, after in moves(state) if score + best(after) == best(state) > -math.inf]

    found: list[set[int]] = [set() for _ in arguments]
    for name, argument in postorder([(0, 0)], best_moves):
        if (name + 1, argument + 1) in best_moves((name, argument)):
            found[argument].add(name)
    return [tuple(names[name] for name in sorted(each)) for each in found]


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
