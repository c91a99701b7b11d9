"""The way to a shell on another machine: the system's ssh, a prefix such as `docker exec -i NAME`, or both.

The only remote command is `sh`, and all else goes to its input. So no login shell or prefix can take a name for code.
"""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import tempfile

from cudaview.errors import CommandError, CudaviewError

_HOST = re.compile(r"(ssh://)?([\w.][\w.+@-]*@)?[\w.:\[][\w.:%+\[\]-]*")
# A user's own settings must not forward ports, take a terminal or run something else.
_PLAIN = ("ClearAllForwardings=yes", "ForwardX11=no", "RemoteCommand=none", "PermitLocalCommand=no")
_MASTER = ("ControlMaster=yes", "ControlPersist=no", "ServerAliveInterval=2", "ServerAliveCountMax=3")
_SHARING = ("ControlMaster=no", "BatchMode=yes")


class Link:
    """Makes the commands that start a remote shell. Its callers run them."""

    def __init__(self, host: str = "", via: str = "") -> None:
        if host and not _HOST.fullmatch(host):
            raise CudaviewError(f"`{host}` is not a host. Write [USER@]HOST, and put any options in ~/.ssh/config")
        self.host = host
        try:
            self.via = shlex.split(via)
        except ValueError as error:
            raise CudaviewError(f"--via {via}: {str(error).lower()}") from error
        self._via_program = self.via[0] if self.via else ""
        if self._via_program.startswith("-"):
            raise CudaviewError(f"--via {via} names no command. Write it whole: --via 'docker exec -i NAME'")
        runs_here = "ssh" if host else self._via_program
        if not shutil.which(runs_here):
            raise CudaviewError(f"`{runs_here}` is not installed on this machine, or is not on PATH")
        self._socket_folder = ""  # set while the shared ssh connection is our own

    @property
    def name(self) -> str:
        return f"{self.host} {self._via_program}".strip()

    @property
    def watches_itself(self) -> bool:
        """Tells whether the link is only our own ssh, which notices silence and can tell it from being busy."""
        return bool(self._socket_folder and not self.via)

    def first_shell(self) -> list[str]:
        """Gives the command for a shell that authenticates. Later shells share its connection."""
        self.close()
        if not self.host or self._user_has_connection():
            return self.shell()
        self._socket_folder = tempfile.mkdtemp(prefix="cudaview-", dir="/tmp")  # a socket's path must be short
        return self._ssh(["-T"], _MASTER, [*self.via, "sh"])

    def shell(self) -> list[str]:
        """Gives the command for one more shell."""
        return self._ssh(["-T"], _SHARING, [*self.via, "sh"]) if self.host else [*self.via, "sh"]

    def on_a_terminal(self, script: str) -> list[str]:
        """Gives the command that runs a remote script on a terminal from ssh."""
        return self._ssh(["-tt", "-e", "none"], (*_SHARING, "LogLevel=QUIET"), ["sh", script])

    def with_users_terminal(self, argv: list[str]) -> list[str]:
        """Gives the command that runs a remote program on the terminal where the user sits."""
        if self.via:
            raise CommandError(f"`{self._via_program}` gives no terminal, so the file cannot be edited from here.")
        return self._ssh(["-t"], (*_SHARING, "LogLevel=QUIET"), argv)

    def _user_has_connection(self) -> bool:
        check = ["ssh", "-O", "check", "--", self.host]
        return subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    def _ssh(self, flags: list[str], options: tuple[str, ...], words: list[str]) -> list[str]:
        socket = ["-S", f"{self._socket_folder}/ssh"] if self._socket_folder else []
        settings = [f"-o{option}" for option in (*options, *_PLAIN)]
        return ["ssh", *flags, *socket, *settings, "--", self.host, shlex.join(words)]

    def close(self) -> None:
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)
        self._socket_folder = ""
