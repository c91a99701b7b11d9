"""Text from programs, files and dumps, made safe and short enough to show."""

import re
from collections.abc import Iterable

# Controls, the bidirectional overrides that reorder a line, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BRACKETS = re.compile(r"operator\s*(?:<<=?|>>=?|<=>|<=|>=|->|<|>|\(\))|->|[<>()]")


def printable(text: str) -> str:
    """One line of text with nothing left in it that a terminal would act on."""
    return _UNPRINTABLE.sub(_spelled, text.expandtabs(4))


def _spelled(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"^{chr(code ^ 0x40)}" if code < 0x80 else f"\\u{code:04x}"


def short_name(name: str) -> str:
    """A C++ name with its template arguments and parameters folded: `map<…>::find(…)`."""
    name = re.sub(r"_INTERNAL_\w+::|\(anonymous namespace\)::", "", name)
    kept, depth, start = [], 0, 0
    for match in _BRACKETS.finditer(name):
        if match[0] in ("<", "("):
            if depth == 0:
                kept.append(name[start : match.end()])
                start = match.end()
            depth += 1
        elif match[0] in (">", ")") and depth:
            depth -= 1
            if depth == 0:
                inside = name[start : match.start()]
                kept.append(inside if len(inside) <= 8 else "…")
                start = match.start()
    return "".join(kept) + name[start:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_in_words(size: int) -> str:
    power = max(0, min((size.bit_length() - 1) // 10, 6))
    if not power:
        return counted(size, "byte")
    return f"{size / 1024**power:.1f}".removesuffix(".0") + f" {' KMGTPE'[power]}iB"


def ranges(numbers: Iterable[int], most: int = 6) -> str:
    """`0-3, 7, 10-30 by 2`, cut short after `most` parts."""
    ordered, at = sorted(set(numbers)), 0
    parts: list[str] = []
    while at < len(ordered) and len(parts) < most:
        step, end = ordered[min(at + 1, len(ordered) - 1)] - ordered[at], at
        while end + 1 < len(ordered) and ordered[end + 1] - ordered[end] == step:
            end += 1
        if step != 1 and end - at < 3:
            end = at
        parts.append(str(ordered[at]) + f"-{ordered[end]}" * (end > at) + f" by {step}" * (end > at and step > 1))
        at = end + 1
    return ", ".join(parts) + f" and {len(ordered) - at:,} more" * (at < len(ordered))


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """`lane 5`, or `lanes 0-15`."""
    distinct = set(numbers)
    return f"{noun}{'s' * (len(distinct) > 1)} {ranges(distinct)}"


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
