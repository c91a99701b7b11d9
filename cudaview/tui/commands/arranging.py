from __future__ import annotations

from cudaview.tui.commands.base import Base
from cudaview.tui.dialogs import Help


class Arranging(Base):
    def show_pane(self, name: str) -> None:
        self.workspace.choose(name)

    def next_group(self) -> None:
        self.workspace.cycle(1)

    def previous_group(self) -> None:
        self.workspace.cycle(-1)

    def zoom(self) -> None:
        self.workspace.zoomed = not self.workspace.zoomed
        self.workspace.redraw()

    def cursor_moved(self) -> None:
        self.app.show_hint()

    def views_changed(self) -> None:
        self.app.run_worker(self.session.show(self.workspace.views))

    def next_theme(self) -> None:
        self.app.next_theme()

    def palette(self) -> None:
        self.app.action_command_palette()

    def help(self) -> None:
        self.app.push_screen(Help(self.app.look))

    def quit(self) -> None:
        self.app.exit()
