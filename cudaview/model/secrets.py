"""Finds the passwords and tokens in a command line, so that they stay out of the files that people share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

_SECRET_NAME = re.compile(
    r"(?i)(?:^|[-_.])(token|secret|password|passwd|pass|credentials?|auth|(api|access|private)[-_]?key)(?:$|[-_.]key$)"
)
_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def is_secret(name: str) -> bool:
    """Goes by the name of an option or a variable. `--max-tokens` and `--tokenizer` are none."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(words: Sequence[str], env: Mapping[str, str] = {}) -> dict[str, str]:
    """Gives each secret, with the name that it goes by."""
    found = {value: name for name, value in env.items() if is_secret(name)}
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if equals and is_secret(name):
            found[value] = name
        elif before.startswith("-") and is_secret(before) and not word.startswith("-"):
            found[word] = before
    for text in (*words, *env.values()):
        found |= dict.fromkeys(_IN_URL.findall(text), "password")
    return {secret: re.sub(r"\W", "_", name.lstrip("-")) for secret, name in found.items() if secret}
