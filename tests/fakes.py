"""A machine whose /proc, /dev, /etc and tools are made up."""

from cudaview.machine.base import Finished
from cudaview.machine.local import LocalMachine

DRIVER = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
_MADE_UP = ("/proc", "/dev/", "/etc/", "/usr/lib", "/tmp/nvidia-mps", "/made-up")


class MadeUp(LocalMachine):
    """A healthy GPU server, but for `files` and `tools`. None removes a file, and `-> x` is a link."""

    def __init__(self, root, files=None, tools=None, env=None):
        super().__init__({"PATH": "/usr/bin:/bin", "TMPDIR": str(root), **(env or {})})
        self._root = root / "root"
        self._tools = {"nvidia-smi": "0, Disabled, 9.0\n", "/sbin/ldconfig": "", **(tools or {})}
        healthy = {
            "/proc/driver/nvidia/version": DRIVER.format("580.65.06"),
            "/proc/self/status": "Uid:\t1000\t1000\nCapEff:\t0000000000000000\n",
            "/proc/42/status": "Uid:\t1000\t1000\nTracerPid:\t0\n",
            "/proc/42/maps": "7f00-7f01 r-xp 0 0:0 1 /usr/lib/libcuda.so.580.65.06\n",
        }
        for name in ("libcuda", "libcudadebugger"):
            healthy |= {f"{LIBRARIES}/{name}.so.580.65.06": "", f"{LIBRARIES}/{name}.so.1": f"-> {name}.so.580.65.06"}
        for path, content in (healthy | (files or {})).items():
            if content is not None:
                (file := self._root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                file.symlink_to(content[3:]) if content.startswith("-> ") else file.write_text(content)

    def _moved(self, path):
        return f"{self._root}{path}" if path.startswith(_MADE_UP) else path

    def stat(self, path):
        return super().stat(self._moved(path))

    def read(self, path, size, offset=0):
        return super().read(self._moved(path), size, offset)

    def links(self, pattern):
        return {path.removeprefix(str(self._root)): to for path, to in super().links(self._moved(pattern)).items()}

    def run(self, argv, env={}, timeout=None):  # noqa: B006 - as the machine's own
        if argv[3:4] == ["trial"]:  # the attach to a throwaway process
            return Finished(0, self._tools.get("trial", "survived"))
        if argv[0] in self._tools:
            return Finished(0, self._tools[argv[0]])
        return super().run([*map(self._moved, argv)], env, timeout)
