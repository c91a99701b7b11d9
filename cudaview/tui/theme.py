"""Colours by meaning, from YAML files."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import platformdirs
from rich.color import Color, ColorParseError
from rich.style import Style

from cudaview.errors import CudaviewError
from cudaview.yamlfile import Document, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has them inside the package, and a checkout beside it.
BUILT_IN = _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parent / "themes"
_KEYS = ("version", "extends", "dark", "colors")
_TRUTH = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_BOLD = ("faulted", "changed")


@dataclass(frozen=True, eq=False)
class Theme:
    name: str
    dark: bool
    colors: dict[str, str]  # role to #rrggbb
    plain: bool = False  # NO_COLOR

    @cached_property
    def _styles(self) -> dict[str, Style]:
        styles = {role: Style(color=color, bold=role in _BOLD or None) for role, color in self.colors.items()}
        styles |= {f"on-{role}": Style(bgcolor=self.colors[role]) for role in ("background", "bar", "selection")}
        styles |= {"bold": Style(bold=True), "reverse": Style(reverse=True), "underline": Style(underline=True)}
        if self.plain:
            styles["on-selection"] = styles["underline"]
            styles["changed"] += styles["underline"]
        return styles

    def style(self, roles: str) -> Style:
        """Gives the style of some roles, of which later ones win: `text on-bar faulted`."""
        if roles not in self._styles:
            self._styles[roles] = Style.combine(map(self._role_style, roles.split()))
        return self._styles[roles]

    def _role_style(self, role: str) -> Style:
        # A program's own colour is written as in `fore=color(1)` or `back=#ff0000`.
        side, _, color = role.partition("=")
        if not color:
            return self._styles[role]
        return Style(color=color) if side == "fore" else Style(bgcolor=color)


def available() -> dict[str, Path]:
    own = platformdirs.user_config_path("cudaview") / "themes"
    return {path.stem: path for folder in (BUILT_IN, own) for path in sorted(folder.glob("*.y*ml"))}


def load(name: str, plain: bool = False) -> Theme:
    """A theme by its name, or by the path of its file."""
    known = available()
    name = {"colourblind": "colorblind"}.get(name, name)
    if name not in known and "/" not in name and not name.endswith((".yaml", ".yml")):
        raise CudaviewError(f"no theme is called `{name}`. {suggestion(name, known)}")
    path = known.get(name, Path(name).expanduser())
    return replace(_read(path), plain=plain)


def _read(path: Path) -> Theme:
    document = Document(path)
    data = document.data
    if not isinstance(data, dict) or not isinstance(data.get("colors"), dict):
        raise document.error(["colors"], 'a theme needs `colors:`, with lines below it such as `accent: "#8bd450"`')
    for key in data.keys() - _KEYS:
        raise document.error([key], f"unknown key `{key}`. {suggestion(key, _KEYS)}")
    if data.get("version", "1") != "1":
        raise document.error(["version"], "this cudaview reads themes of version 1. Upgrade cudaview")
    written = str(data.get("dark")).lower()
    if written not in _TRUTH:
        raise document.error(["dark"], "`dark` is true or false")
    dark = _TRUTH[written]

    # Roles that a file leaves out come from a built-in theme, so old files stay whole when roles are added.
    parent = str(data.get("extends") or ("light" if dark is False else "dark"))
    built_in = {file.stem: file for file in sorted(BUILT_IN.glob("*.yaml"))}
    if parent not in built_in:
        raise document.error(["extends"], f"no built-in theme is called `{parent}`. {suggestion(parent, built_in)}")
    inherited = Theme(parent, dark=True, colors={}) if built_in[parent] == path else _read(built_in[parent])
    colors, roles = dict(inherited.colors), list(inherited.colors)
    for role, color in data["colors"].items():
        if roles and role not in roles:
            raise document.error(["colors", role], f"unknown role `{role}`. {suggestion(role, roles)}")
        colors[role] = _hex(document, role, color)
    return Theme(path.stem, inherited.dark if dark is None else dark, colors)


def _hex(document: Document, role: str, color: object) -> str:
    if color is None:
        raise document.error(["colors", role], f'`{role}` has no colour. A bare # starts a comment: write "#rrggbb"')
    text = str(color).strip()
    if len(text) == 4 and text.startswith("#"):
        text = "#" + "".join(2 * digit for digit in text[1:])
    try:
        return Color.parse(text).get_truecolor().hex
    except ColorParseError as error:
        raise document.error(["colors", role], f'`{color}` is not a colour. Write "#rrggbb", or a name: red') from error
