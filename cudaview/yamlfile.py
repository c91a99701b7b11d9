"""YAML that people wrote, read so that every value is the text they typed and knows its line.

YAML's own guesses make `no` a boolean and `12:30` a number. Here the schema that wants a value decides what it is.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from cudaview.errors import CudaviewError

LARGEST_FILE = 1 << 20
DEEPEST = 32
MOST_VALUES = 100_000  # once aliases are expanded
_TOO_DEEP = f"nested more than {DEEPEST} deep, which is the limit"

Trail = tuple[str | int, ...]


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(known)}."


def _cause(problem: str, content: bytes) -> str:
    if "'\\t'" in problem:
        return "indent with spaces, not tabs"
    if content.lstrip().startswith(b"```"):
        return "remove the ``` lines round it"
    if b"\xc2\xa0" in content:
        return f"{problem}. It holds no-break spaces, as text from a web page does: replace them with plain ones"
    if re.search("alias|alphabetic or numeric|cannot start any token|mapping values", problem):
        return f"{problem}. Put quotes round a value that starts with * & @ % or `, or that holds `: `"
    return problem


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Trail, int] = {}
        try:
            with open(path, "rb") as file:
                content = file.read(LARGEST_FILE + 1)
            if len(content) > LARGEST_FILE:
                raise CudaviewError(f"{path}: larger than {LARGEST_FILE >> 20} MB, which is the limit")
            root = yaml.compose(content, yaml.SafeLoader)
        except OSError as error:
            raise CudaviewError(f"{path}: {error.strerror}") from error
        except RecursionError as error:
            raise self.error((), _TOO_DEEP) from error
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = _cause(str(error.problem), content)
            raise CudaviewError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}") from error
        except yaml.YAMLError as error:
            raise CudaviewError(f"{path}: not UTF-8 text. Save it as UTF-8") from error
        self.data: Any = None if root is None else self._plain(root, (), root)

    def line(self, trail: Sequence[str | int]) -> int:
        return next((self._lines[at] for n in range(len(trail), -1, -1) if (at := tuple(trail[:n])) in self._lines), 1)

    def error(self, trail: Sequence[str | int], message: str) -> CudaviewError:
        return CudaviewError(f"{self.path}:{self.line(trail)}: {message}")

    def _plain(self, node: yaml.Node, trail: Trail, marked: yaml.Node) -> Any:
        self._lines[trail] = marked.start_mark.line + 1
        if len(trail) > DEEPEST:
            raise self.error(trail, _TOO_DEEP)
        if len(self._lines) > MOST_VALUES:
            raise self.error(trail, f"aliases expand past the limit of {MOST_VALUES:,} values")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self.error(trail, f"YAML takes `{node.tag}` for a tag. Put quotes round a value that starts with `!`")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*trail, n), item) for n, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag.endswith(":null") else node.value
        merged, own = {}, {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(trail, "a key must be a word. Put quotes round a value that starts with `{` or `[`")
            if key.value in own:
                raise CudaviewError(f"{self.path}:{key.start_mark.line + 1}: `{key.value}` is given twice")
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._plain(value, (*trail, "<<"), key)
            else:
                own[key.value] = self._plain(value, (*trail, key.value), key)
        return merged | own
