"""Finds passwords and tokens, so that they stay out of the reports and recipes that people share.

In a model's code `token` and `key` are everyday words, so under those names only a value that looks random counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

MASK = "***"
_SHORTEST = 6  # characters of a secret that is looked for by its value alone

_SECRET_NAME = re.compile(
    r"(?i:(?:^|[-_.])(token|secret|password|passwd|passphrase|pass|credentials?|auth|authorization"
    r"|(api|access|private|account)[-_]?key)(?:$|[-_.]key$))|^[A-Z\d_]+_(KEY|PAT|PWD)$|^PGPASSWORD$"
)
_NEVER_CODE = re.compile(r"(?i)(secret|passw(or)?d|passphrase|(api|access|private|account|secret)[-_]?key)$")
_MAY_HOLD_ONE = re.compile(
    r"token|secret|pass|pwd|key|auth|credential|sig|bearer|://|_pat|hf_|gh._|sk-|api-|pat-|xox|akia|eyj|aiza"
)
_BY_SHAPE = {
    "password": re.compile(r"://[^/:@\s]{0,200}:([^/\s]{1,500})@"),
    "signature": re.compile(
        r"(?i)[?&;][\w-]{0,40}(?:sig|signature|token|key|secret|credential|password)=([^&\s\"'<>]+)"
    ),
    "authorization": re.compile(
        r"(?i)(?:authorization\W{1,6}(?:bearer|basic|token)|\bbearer(?= \S*\d)) +([\w.~+/=-]{6,})"
    ),
    "token": re.compile(
        r"(?<![\w-])(hf_[A-Za-z\d]{30,}|gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{30,}|(?:sk|glpat|nvapi|xox\w)-[\w-]{20,}"
        r"|AKIA[A-Z\d]{16}|AIza[\w-]{35}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,})"
    ),
    "private_key": re.compile(r"PRIVATE KEY-----((?:\\n|\s|[\w+/=]){20,})"),
}
_BY_NAME = re.compile(
    r"(?<![\w.-])(?=(?P<name>[\w.-]{1,80})(?:[\"']?\]?(?P<between> ?[=:] ?)| )"
    r"(?:[bfr]?(?P<quote>[\"'])(?P<quoted>(?:(?!(?P=quote)).){1,500})|(?P<bare>[^\s\"',;&=(){}\[\]<>]{1,500}=*)(?![^\s,;&)}\]\"'])))"
)
_NO_VALUE = re.compile(r"(?i)none|null|true|false|str|\d{1,5}|\*+|<.*>|\$.*|\{.*\}|-.*")

_remembered: set[str] = set()


class Secret(NamedTuple):
    start: int
    end: int
    name: str


def is_secret(name: str) -> bool:
    """Goes by the name of an option or a variable. `--max-tokens` and `--tokenizer` are none."""
    return bool(_SECRET_NAME.search(name))


def _looks_random(value: str) -> bool:
    return len(value) >= 8 and bool(re.search(r"\d.*\d", value) and re.search("[A-Za-z]", value)) and value[:2] != "0x"


def _is_named_secret(match: re.Match[str]) -> bool:
    name, value = match["name"], match["quoted"] or match["bare"]
    if not (is_secret(name) or name.lower() == "key") or _NO_VALUE.fullmatch(value):
        return False
    if not match["between"]:
        return name.startswith("--") and name != "--key"
    if _looks_random(value):
        return name.lower() != "key" or (len(value) >= 32 and value.isalnum())
    is_literal = bool(match["quoted"]) or not match["between"].startswith(" ")  # `password = args.password` is code
    is_plainly_one = name.startswith("--") or (name.isupper() and not re.search("(EOS|BOS|PAD|UNK)_TOKEN", name))
    return is_literal and (is_plainly_one or bool(_NEVER_CODE.search(name)))


def _secrets(text: str) -> Iterator[Secret]:
    if not _MAY_HOLD_ONE.search(text.lower()):
        return
    for match in _BY_NAME.finditer(text):
        if _is_named_secret(match):
            yield Secret(*match.span("quoted" if match["quoted"] else "bare"), match["name"])
    for name, pattern in _BY_SHAPE.items():
        yield from (Secret(*match.span(1), name) for match in pattern.finditer(text) if match[1][0] not in "{$")


def secrets_in(words: Sequence[str], env: Mapping[str, str] = {}) -> dict[str, str]:
    """Gives each secret of a command line and an environment, with the name that it goes by."""
    found = {text[start:end]: name for text in (*words, *env.values()) for start, end, name in _secrets(text)}
    found |= {value: name for name, value in env.items() if is_secret(name)}
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if equals and is_secret(name):
            found[value] = name
        elif before.startswith("-") and is_secret(before) and not word.startswith("-"):
            found[word] = before
    return {secret: re.sub(r"\W", "_", name.lstrip("-")) for secret, name in found.items() if secret}


def remember(words: Sequence[str], env: Mapping[str, str]) -> None:
    """Has the secrets of a job masked from now on, even where it prints one with no name beside it."""
    global _remembered  # replaced whole, since other threads may be reading it
    # A plain word or a path would be masked wherever else it stands, as with PASSWORD=cuda or SSH_KEY=/home/me/id.
    found = {secret for secret in secrets_in(words, env) if not re.fullmatch(r"[a-z]+|/.*", secret)}
    _remembered = _remembered | {secret for secret in found if len(secret) >= _SHORTEST}


def masked(text: str) -> str:
    """The text with `***` in place of each password and token."""
    for secret in _remembered:
        text = text.replace(secret, MASK)
    pieces, done = [], 0
    for start, end, _ in sorted(_secrets(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def without_remembered(data: bytes) -> bytes:
    """Masks those that no later reader could tell by their shape."""
    for secret in _remembered:
        data = data.replace(os.fsencode(secret), MASK.encode())
    return data


def masked_throughout(value: Any) -> Any:
    """The same for every string in some plain data."""
    if isinstance(value, dict):
        return {key: masked_throughout(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [masked_throughout(part) for part in value]
    return masked(value) if isinstance(value, str) else value


remember((), os.environ)
