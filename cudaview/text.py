"""Text from programs, files and dumps, made safe and short enough to show."""

import re
from collections.abc import Iterable

# Controls, the bidirectional overrides that reorder a line, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# An operator's name and an arrow are matched first, so that they are not taken for brackets.
_BRACKETS = re.compile(r"operator\s*(?:<<=?|>>=?|<=>|<=|>=|->|<|>|\(\))|->|[<>()]")
_LONGEST_UNFOLDED = 8
_SIZE_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def printable(text: str) -> str:
    """Makes one line of text, with nothing left in it that a terminal would act on."""
    return _UNPRINTABLE.sub(_spelled, text.expandtabs(4))


def _spelled(match: re.Match[str]) -> str:
    """Writes an ASCII control as a terminal would echo it, such as ^[, and any other character by its number."""
    code = ord(match[0])
    return f"^{chr(code ^ 0x40)}" if code < 0x80 else f"\\u{code:04x}"


def short_name(name: str) -> str:
    """Folds the template arguments and the parameters of a C++ name, as in `map<…>::find(…)`."""
    name = re.sub(r"_INTERNAL_\w+::|\(anonymous namespace\)::", "", name)
    kept: list[str] = []
    depth = start = 0  # `start` is where the text that is not yet kept or folded begins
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
                kept.append(inside if len(inside) <= _LONGEST_UNFOLDED else "…")
                start = match.start()
    return "".join(kept) + name[start:]


def plain_name(kernel: str) -> str:
    """Gives a kernel's name as a breakpoint takes it, for all its instances."""
    return re.split(r"[<(]", short_name(kernel).removeprefix("void "))[0]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {_inflected(noun, count)}"


def _inflected(noun: str, count: int) -> str:
    return noun if count == 1 else noun + ("es" if noun.endswith("ch") else "s")


def size_in_words(size: int) -> str:
    for power, unit in reversed(list(enumerate(_SIZE_UNITS, 1))):
        if abs(size) >= 1024**power:
            amount = f"{size / 1024**power:.1f}".removesuffix(".0")
            return f"{amount} {unit}"
    return counted(size, "byte")


def ranges(numbers: Iterable[int], most: int = 6) -> str:
    """Writes numbers as in `0-3, 7, 10-30 by 2`, and only counts those that `most` parts do not hold."""
    ordered = sorted(set(numbers))
    parts: list[str] = []
    written = 0
    while written < len(ordered) and len(parts) < most:
        run = _run_from(ordered, written)
        if len(run) > 1 and run.step == 1:
            part = f"{run.start}-{run[-1]}"
        elif len(run) > 3:
            part = f"{run.start}-{run[-1]} by {run.step}"
        else:  # too few to make a pattern
            part, run = str(run.start), run[:1]
        parts.append(part)
        written += len(run)
    text = ", ".join(parts)
    return f"{text} and {len(ordered) - written:,} more" if written < len(ordered) else text


def _run_from(ordered: list[int], first: int) -> range:
    """Takes the numbers from an index on, for as long as they are evenly spaced."""
    step = ordered[first + 1] - ordered[first] if first + 1 < len(ordered) else 1
    last = first
    while last + 1 < len(ordered) and ordered[last + 1] - ordered[last] == step:
        last += 1
    return range(ordered[first], ordered[last] + 1, step)


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Writes `lane 5`, or `lanes 0-15`."""
    distinct = set(numbers)
    return f"{_inflected(noun, len(distinct))} {ranges(distinct)}"


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def time_in_words(iso: str) -> str:
    """Writes a time of ISO 8601 as a log would."""
    return iso.lstrip("-").replace("T", " ").replace("Z", " UTC")


def duration_in_words(seconds: float) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("second", 1))
    return counted(round(seconds / length), unit)
