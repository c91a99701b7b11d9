"""The way to a shell on another machine: the system's ssh, a prefix such as `docker exec -i NAME`, or both.

The only far command is `sh`, and all else goes to its input. So no login shell or prefix can take a name for code.
"""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import tempfile

from cudaview.errors import CudaviewError

_HOST = re.compile(r"(ssh://)?([\w.][\w.+@-]*@)?[\w.:\[][\w.:%+\[\]-]*")
# A user's own settings must not forward ports, take a terminal or run something else.
_PLAIN = ("ClearAllForwardings=yes", "ForwardX11=no", "RemoteCommand=none", "PermitLocalCommand=no")
_MASTER = ("ControlMaster=yes", "ControlPersist=no", "ServerAliveInterval=2", "ServerAliveCountMax=3")
_SHARING = ("ControlMaster=no", "BatchMode=yes")


class Link:
    def __init__(self, host: str = "", via: str = "") -> None:
        if host and not _HOST.fullmatch(host):
            raise CudaviewError(f"`{host}` is not a host. Write [USER@]HOST, and put any options in ~/.ssh/config")
        try:
            self.host, self.via = host, shlex.split(via)
        except ValueError as error:
            raise CudaviewError(f"--via {via}: {str(error).lower()}") from error
        if self.via[:1] and self.via[0].startswith("-"):
            raise CudaviewError(f"--via {via} names no command. Write it whole: --via 'docker exec -i NAME'")
        if not shutil.which(program := "ssh" if host else self.via[0] if self.via else ""):
            raise CudaviewError(f"`{program}` is not installed on this machine, or is not on PATH")
        self._folder = ""

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.host, *self.via[:1])))

    @property
    def watches_itself(self) -> bool:
        """Our own ssh notices silence, and can tell it from a link that is only busy."""
        return bool(self._folder and not self.via)

    def first_shell(self) -> list[str]:
        """Authenticates, unless the user has a shared connection open already. Later shells share this one's."""
        self.close()
        check = ["ssh", "-O", "check", "--", self.host]
        if not self.host or subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
            return self.shell()
        self._folder = tempfile.mkdtemp(prefix="cudaview-", dir="/tmp")  # a socket's path must be short
        return self._ssh(["-T"], _MASTER, [*self.via, "sh"])

    def shell(self) -> list[str]:
        return self._ssh(["-T"], _SHARING, [*self.via, "sh"]) if self.host else [*self.via, "sh"]

    def on_a_terminal(self, script: str) -> list[str]:
        return self._ssh(["-tt", "-e", "none"], (*_SHARING, "LogLevel=QUIET"), ["sh", script])

    def _ssh(self, flags: list[str], options: tuple[str, ...], words: list[str]) -> list[str]:
        socket = ["-S", f"{self._folder}/ssh"] if self._folder else []
        settings = [f"-o{option}" for option in (*options, *_PLAIN)]
        return ["ssh", *flags, *socket, *settings, "--", self.host, shlex.join(words)]

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = ""
