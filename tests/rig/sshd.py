"""A real OpenSSH server with throwaway keys. It runs over a pipe, so it opens no port."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

from cudaview.binary.tools import bundled_tools
from tests.rig.toolchain import run

SSHD = "/usr/sbin/sshd"


class Server:
    """With `path` as PATH, `ssh far` reaches it. Only its login shell has cuda-gdb on PATH."""

    def __init__(
        self, folder: Path, gdb: str, delay: float | None = None, passphrase: str = "", more: str = ""
    ) -> None:
        self.folder, self.home, self.freeze = folder, folder / "home", folder / "freeze"
        for made in (self.home, folder / "bin", *[Path("/run/sshd")] * (os.getuid() == 0)):
            made.mkdir(parents=True, exist_ok=True)
        for key, phrase in (("host", ""), ("user", passphrase)):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", phrase, "-f", folder / key)
        tools = ":".join([os.path.dirname(gdb), *bundled_tools()])
        (self.home / ".profile").write_text(f"PATH=$PATH:{tools}; export PATH; printf 'Welcome'\n")
        (self.home / ".bashrc").write_text("printf 'Message of the day'\n")
        (folder / "known_hosts").write_text(f"far {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
            f"SetEnv HOME={self.home}\n{more}\n"
        )
        relay = [] if delay is None else [sys.executable, Path(__file__).with_name("relay.py"), delay, self.freeze]
        proxy = shlex.join(map(str, [*relay, SSHD, "-i", "-f", folder / "sshd_config", "-E", folder / "log"]))
        (folder / "config").write_text(
            f"ProxyCommand {proxy}\nIdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking yes\n"
        )
        (wrapper := folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
        wrapper.chmod(0o755)
        self.path = f"{folder}/bin:{os.environ['PATH']}"

    @property
    def logins(self) -> int:
        return (self.folder / "log").read_text().count("Accepted publickey")
