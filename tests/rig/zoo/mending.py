"""Does to a bug what its report's fix says, as a reader would, so that a test can run it again."""

from __future__ import annotations

import ast
import random
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path

from tests.rig import libraries
from tests.rig.zoo import crashing
from tests.rig.zoo.arithmetic import ELEMENT, NAME, number
from tests.rig.zoo.placement import Placement
from tests.rig.zoo.planting import Buffer, Bug, Fields, Pointer, Table
from tests.rig.zoo.variation import Variation

_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


@dataclass(frozen=True, eq=False)
class Edited(Bug):
    text: str = ""

    @property
    def path(self) -> Path:
        def write(out: Path) -> None:
            out.write_text(self.text.replace('#include "', f'#include "{super(Edited, self).path.parent}/'))

        return libraries.kept(self.source, [self.text], write)


def faults(bug: Bug) -> list[int]:
    """Runs it, and gives the line of each fault."""
    gpu = crashing.launched(Placement(bug, crashing.HEAP, random.Random(0)), Variation())
    gpu.run(crashing.PATIENCE // 10)
    return [bug.build().cubin.code[fault.pc].line for fault in gpu.faults]


def mended(bug: Bug, fix: str) -> Bug | None:
    """Gives None for a fix that only says where to look."""
    if widen := re.search(r"[Ww]iden (?:before you [^:]*: (.*?)(?:\. To tell|$)|the index that the loop)", fix):
        return edited(bug, lambda kernel: _widened(bug, kernel, widen[1])) if "overflow" in bug.cause else None
    if test := re.search(rf"(?:if \(|mask=|to the mask: |must be: |only where )(.* < {NAME})", fix):
        return None if re.search(r"iteration|(?<!arange\()…", test[1]) else _guarded(bug, test[1])
    if below := re.fullmatch(r"Skip the access where (.*) would be below zero\.", fix):
        return _guarded(bug, f"(int)({below[1]}) >= 0")
    if wrote := re.match(rf"(?:Find what wrote|Check|(?:Skip|Mask) the access where) {ELEMENT}(?! and)", fix):
        return None if wrote[2] == "…" else _with(bug, wrote[1], lambda table: _unplanted(table, number(wrote[2])))
    if stride := re.match(rf"Make ({NAME}) a multiple of (\d+)", fix):
        return _with(bug, stride[1], lambda given: given._replace(value=given.value - given.value % int(stride[2])))
    if pointer := re.match(rf"(?:Check that|Find why|.*pass that copy as) (?!the )({NAME})", fix):
        is_bad = isinstance(bug.member(pointer[1].rpartition(".")[2])[1], Pointer)
        return _with(bug, pointer[1], lambda given: Buffer(given.name, given.type, 1 << 26)) if is_bad else None
    return None


def _unplanted(table: Buffer | Table, element: int) -> Buffer:
    return replace(table, planted={at: value for at, value in table.planted.items() if at != element})


def _with(bug: Bug, name: str, change) -> Bug:
    def visit(given):
        if isinstance(given, Fields):
            return given._replace(fields=tuple(map(visit, given.fields)))
        return change(given) if given.name == name.rpartition(".")[2] else given

    return replace(bug, arguments=tuple(map(visit, bug.arguments)))


def edited(bug: Bug, change) -> Edited:
    """Changes the text of the function that has the guilty line, and that of the kernel."""
    parts = re.split(r"(?m)^(?=@triton|template|__global__|__device__)", bug.path.read_text())
    is_wanted = re.compile(rf"(?m)\b{bug.kernel}\(|bug: {bug.name}$").search
    text = "".join(change(part) if is_wanted(part) else part for part in parts)
    assert text != bug.path.read_text(), f"the fix of {bug.name} names nothing in its source"
    return Edited(**{field.name: getattr(bug, field.name) for field in fields(Bug)}, text=text)


def _widened(bug: Bug, kernel: str, casts: str | None) -> str:
    head, mark, body = kernel.partition(":\n" if bug.is_triton else "{")
    if not casts:
        return head + mark + _kept_wide(re.sub(r"for \((?:int|unsigned) ", "for (int64_t ", body))
    for cast in casts.split(", and "):
        found = re.search(
            r"\(int64_t\)([\w.]+)|tl\.cast\((\w+)|tl\.load\((\w+) \+ …\)\.to|([\w.]+(?:\(\d\))?)\.to\(", cast
        )
        found = found or re.search(r"(tl\.program_id\(\d\))()()", cast)  # a bracket is wide if one term of it is
        operand = re.escape(next(filter(None, found.groups())))
        if bug.is_triton:
            operand = operand.replace(r"program_id\(", r"program_id\((?:axis=)?")
            operand = rf"tl\.load(?=\({operand}\b){_BRACKETS}" if found[3] else rf"\b{operand}(?!\w| = )"
            body = re.sub(operand, r"tl.cast(\g<0>, tl.int64)", body)
        else:
            body = _kept_wide(re.sub(rf"(?<!int )(?<![\w.]){operand}\b(?! =[^=])", r"(int64_t)\g<0>", body))
    return head + mark + body


def _kept_wide(body: str) -> str:
    """Makes 64 bits wide each variable that is set from a value that is."""
    wide = ["int64_t"]
    for declaration in re.finditer(r"\b(int|unsigned|int64_t) (\w+) = [^;]*", body):
        if re.search(rf"\b({'|'.join(wide)})\b", declaration[0]):
            body = body.replace(declaration[0], "int64_t" + declaration[0].removeprefix(declaration[1]))
            wide += re.findall(r"(\w+) = ", declaration[0])
    return body


def _guarded(bug: Bug, test: str) -> Edited | None:
    def change(kernel: str) -> str:
        lines = kernel.split("\n")
        for at, line in enumerate(lines):
            if line.endswith(f"bug: {bug.name}"):
                indent = line[: -len(line.lstrip())]
                lines[at] = (
                    indent + _masked(line.strip(), test, kernel)
                    if bug.is_triton
                    else f"if (!({test})) return; else;{line}"
                )
                if not bug.is_triton and re.match(r"\s*(if|for) .*\)$", lines[at - 1]):
                    lines[at] = f"if ({test}){line}"
        return "\n".join(lines)

    return edited(bug, change)


def _masked(statement: str, test: str, kernel: str) -> str:
    test = re.sub(r"tl\.arange\(…\)", re.search(rf"tl\.arange{_BRACKETS}", kernel)[0], test)
    tree = ast.parse(statement)
    call = next(
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and re.match(r"tl\.(load|store|atomic)", ast.unparse(node))
    )
    old = [f"({ast.unparse(given.value)})" for given in call.keywords if given.arg == "mask"]
    call.keywords = [given for given in call.keywords if given.arg != "mask"]
    call.keywords.append(ast.keyword("mask", ast.parse(" & ".join([*old, f"({test})"]), mode="eval").body))
    return ast.unparse(tree)
