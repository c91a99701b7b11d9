"""The layout as it is kept for the next session: where the dividers are, and which tabs are in front."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec

from cudaview.tui.workspace import Workspace


class _Saved(msgspec.Struct):
    dividers: dict[str, int] = {}
    tabs: list[str] = []  # the one that was chosen last comes last


def layout_of(workspace: Workspace) -> dict[str, Any]:
    return {"dividers": dict(workspace.moved), "tabs": [pane.label for pane in workspace.chosen if pane.is_kept]}


def restore_layout(workspace: Workspace, layout: Mapping[str, Any]) -> None:
    """One that is damaged is only a preference, so the usual layout serves."""
    with contextlib.suppress(msgspec.ValidationError):
        saved = msgspec.convert(layout, _Saved)
        workspace.moved.update(saved.dividers)
        in_front = [pane for label in saved.tabs for pane in workspace.panes if pane.label == label and pane.is_kept]
        workspace.chosen = [*in_front, *workspace.chosen]
