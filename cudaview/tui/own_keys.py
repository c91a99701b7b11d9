"""Checks the keys that the settings file gives to actions."""

from __future__ import annotations

import re

from cudaview.settings import Settings
from cudaview.tui.actions import KEYMAPS
from cudaview.yamlfile import suggestion

_NAMED = [
    "up",
    "down",
    "left",
    "right",
    "home",
    "end",
    "pageup",
    "pagedown",
    "insert",
    "delete",
    "backspace",
    "enter",
    "escape",
    "tab",
    "space",
]
_SPELLINGS = {"esc": "escape", "pgup": "pageup", "pgdn": "pagedown", "del": "delete", "return": "enter"}
_MODIFIERS = ("alt", "ctrl", "shift")  # in the order in which Textual names them
_FUNCTION_KEY = re.compile(r"f([1-9]|1\d|2[0-4])")
_SENT_AS = {"ctrl+h": "Backspace", "ctrl+i": "Tab", "ctrl+m": "Enter"}


def own_keys(settings: Settings) -> dict[str, list[str]]:
    """Gives each action's keys as the table of actions names keys."""
    document = settings.document
    if not document:
        return {}
    actions = {action.id: action for keymap in KEYMAPS for action in keymap.actions}
    found: dict[str, list[str]] = {}
    for action_id, written in settings.keys.items():
        trail = ["keys", action_id]
        if action_id not in actions:
            raise document.error(trail, f"no action has the id `{action_id}`. {suggestion(action_id, actions)}")
        for text in written:
            key = _key_named(text)
            if not key:
                raise document.error(
                    trail, f"`{text}` is no key. Write one character, or as in f5, ctrl+n or shift+f11"
                )
            if key in _SENT_AS:
                raise document.error(trail, f"terminals send `{text}` as {_SENT_AS[key]}. Choose another key")
            if actions[action_id].anywhere and len(key) == 1:
                raise document.error(trail, f"`{action_id}` works while you type, so `{text}` could not be typed")
            if rival := _rival(action_id, key, found):
                raise document.error(trail, f"`{text}` is the key of `{rival}` already")
            found.setdefault(action_id, []).append(key)
    return found


def _key_named(text: str) -> str:
    """Reads `Ctrl-N` as `ctrl+n`. It gives nothing for what is no key."""
    if len(text) == 1:
        return text if text.isprintable() else ""
    *modifiers, name = re.split(r"[-+](?=.)", text.lower())
    name = _SPELLINGS.get(name, name)
    if not set(modifiers) <= set(_MODIFIERS) or not (len(name) == 1 or name in _NAMED or _FUNCTION_KEY.fullmatch(name)):
        return ""
    if modifiers == ["shift"] and name.isalpha() and len(name) == 1:
        return name.upper()
    key = "+".join([*(modifier for modifier in _MODIFIERS if modifier in modifiers), name])
    return " " if key == "space" else key


def _rival(action_id: str, key: str, found: dict[str, list[str]]) -> str:
    # Another action of the same screen that the user has given this key.
    for keymap in KEYMAPS:
        ids = [action.id for action in keymap.actions]
        for other in ids if action_id in ids else ():
            if other != action_id and key in found.get(other, ()):
                return other
    return ""
