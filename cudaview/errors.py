class CudaviewError(Exception):
    """A problem that the user can act on. The message says what failed, on what, and what to type."""


class CommandError(CudaviewError):
    """One command was refused. The session goes on."""


class DebuggerGone(CommandError):
    """cuda-gdb has ended, so it will answer nothing more."""


class LinkLost(DebuggerGone):
    """The other machine cannot be reached."""
