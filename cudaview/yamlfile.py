"""YAML that people wrote, read so that every value is the text they typed and knows its line.

YAML's own guesses make `no` a boolean and `12:30` a number. Here the schema that wants a value decides what it is.
"""

from __future__ import annotations

import contextlib
import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from cudaview.errors import CudaviewError

LARGEST_FILE = 1 << 20
DEEPEST = 32
MOST_VALUES = 100_000  # once aliases are expanded
_TOO_DEEP = f"nested more than {DEEPEST} deep, which is the limit"

Trail = tuple[str | int, ...]  # the keys and indices that lead from the top of a file to a value


def suggestion(word: str, allowed: Iterable[str]) -> str:
    """Says what to write in place of a word that is not allowed."""
    allowed = list(allowed)
    close = difflib.get_close_matches(word.lower(), allowed, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(allowed)}."


def _with_advice(problem: str, content: bytes) -> str:
    """Turns the parser's complaint into what to change, for the mistakes that people often make."""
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
    """A YAML file. Its `data` holds only dicts, lists, text and None."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Trail, int] = {}
        try:
            with open(path, "rb") as file:
                content = file.read(LARGEST_FILE + 1)
            if len(content) > LARGEST_FILE:
                raise CudaviewError(f"{path}: larger than {LARGEST_FILE >> 20} MB, which is the limit")
            self._count(content)
            root = yaml.compose(content, yaml.SafeLoader)
        except OSError as error:
            raise CudaviewError(f"{path}: {error.strerror}") from error
        except RecursionError as error:
            raise self.error((), _TOO_DEEP) from error
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = _with_advice(str(error.problem), content)
            raise CudaviewError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}") from error
        except yaml.YAMLError as error:
            raise CudaviewError(f"{path}: not UTF-8 text. Save it as UTF-8") from error
        self.data: Any = None if root is None else self._convert(root, (), root)

    def _count(self, content: bytes) -> None:
        """Refuses a file with too many values before the slow parser meets it, which reports any mistakes."""
        if len(content) < MOST_VALUES:
            return
        with contextlib.suppress(yaml.YAMLError):
            tokens = yaml.scan(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            marks = Counter(type(token) for token in tokens)
            if marks[yaml.ScalarToken] - marks[yaml.KeyToken] > MOST_VALUES:
                raise CudaviewError(f"{self.path}: it has more than {MOST_VALUES:,} values, which is the limit")

    def line(self, trail: Sequence[str | int]) -> int:
        """Gives the line of a value. For one that the file lacks, it is that of the nearest value round it."""
        trail = tuple(trail)
        while trail and trail not in self._lines:
            trail = trail[:-1]
        return self._lines.get(trail, 1)

    def error(self, trail: Sequence[str | int], message: str) -> CudaviewError:
        return CudaviewError(f"{self.path}:{self.line(trail)}: {message}")

    def _convert(self, node: yaml.Node, trail: Trail, starts_at: yaml.Node) -> Any:
        """Makes a plain value of a node. A value in a mapping starts at its key, which may be on an earlier line."""
        self._lines[trail] = starts_at.start_mark.line + 1
        if len(trail) > DEEPEST:
            raise self.error(trail, _TOO_DEEP)
        if len(self._lines) > MOST_VALUES:
            raise self.error(trail, f"with any aliases expanded, it passes the limit of {MOST_VALUES:,} values")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self.error(trail, f"YAML takes `{node.tag}` for a tag. Put quotes round a value that starts with `!`")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*trail, index), item) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, trail)
        return None if node.tag.endswith(":null") else node.value

    def _convert_mapping(self, node: yaml.MappingNode, trail: Trail) -> dict[str, Any]:
        merged: dict[str, Any] = {}  # what `<<` brings in, which the mapping's own keys override
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(trail, "a key must be a word. Put quotes round a value that starts with `{` or `[`")
            if key.value in own:
                raise CudaviewError(f"{self.path}:{key.start_mark.line + 1}: `{key.value}` is given twice")
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._convert(value, (*trail, "<<"), key)
            else:
                own[key.value] = self._convert(value, (*trail, key.value), key)
        return merged | own
