"""Gives Textual's own widgets, such as the prompt and the palette, the colours of our theme."""

from __future__ import annotations

from typing import Any

from textual.app import App
from textual.theme import Theme as TextualTheme

from cudaview.tui.theme import Theme


def apply_theme(app: App[Any], theme: Theme) -> None:
    name, colors = f"cudaview-{theme.name}", theme.colors
    app.register_theme(
        TextualTheme(
            name,
            primary=colors["accent"],
            foreground=colors["text"],
            background=colors["background"],
            surface=colors["bar"],
            panel=colors["bar"],
            dark=theme.dark,
        )
    )
    app.theme = name
