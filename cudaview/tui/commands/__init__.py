"""What each action does. A coroutine here waits its turn, so that keys typed ahead all count."""

from cudaview.tui.commands.arranging import Arranging
from cudaview.tui.commands.breaking import Breaking
from cudaview.tui.commands.console import Console
from cudaview.tui.commands.focusing import Focusing
from cudaview.tui.commands.looking import Looking
from cudaview.tui.commands.surveying import Surveying


class Commands(Console, Breaking, Focusing, Looking, Surveying, Arranging):
    pass
