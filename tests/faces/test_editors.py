"""Clients that are not ours, set up as docs/editors.md says. scripts/check-editors tries VS Code and Neovim."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from cudaview.cli.main import main
from tests.conftest import cuda_program, dump, missing, need
from tests.rig.libraries import TOOLS
from tests.rig.toolchain import DEMOS, ROOT
from tests.terminal import Terminal

SCRIPTS = Path(sys.executable).parent


def documented(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/editors.md").read_text())[1]


def test_vs_codes_test_client_debugs_a_kernel_and_opens_a_dump(newest_gdb):
    need("node")
    if not (modules := TOOLS / "dap-client/node_modules").exists():
        missing("@vscode/debugadapter-testsupport")
    words = [SCRIPTS / "cudaview", cuda_program("gather"), DEMOS / "gather.cu", dump("fault")[0], newest_gdb]
    argv, env = ["node", Path(__file__).with_name("client.js"), *words], os.environ | {"NODE_PATH": str(modules)}
    assert subprocess.check_output(argv, env=env, text=True) == "stride +7\n1\n"


def test_helix_debugs_a_kernel(newest_gdb, tmp_path):
    helix = next(TOOLS.glob("helix-*/bin/hx"), None) or missing("Helix")
    (folder := tmp_path / "xdg_config_home/helix").mkdir(parents=True)
    (folder / "languages.toml").write_text(documented("toml"))
    shutil.copy(cuda_program("gather"), tmp_path / "app")
    env = {"PATH": os.pathsep.join([str(SCRIPTS), os.path.dirname(newest_gdb), os.environ["PATH"]])}
    with Terminal(
        DEMOS / "gather.cu", command=[str(helix)], cwd=tmp_path, env=env | {"MOCK_CUDA_BLOCKS": "0"}
    ) as editor:
        editor.see("__global__").send("12G Gb").see("[●◯] +12").escape().send("gg:debug-start program ./app\r")
        editor.see("Breakpoint 1 at gather.cu:12", " 12:1").send(" Gn").see("Stopped at gather.cu:13", " 13:1").send(
            "v"
        ).see(r"index: .*int = 0")
        editor.escape().escape().send(":q!\r").wait_for_exit()


def test_the_extension_has_the_keys_of_a_launch(tmp_path):
    assert main(["dap", "--vsix", str(tmp_path / "a.vsix")]) == 0
    with zipfile.ZipFile(tmp_path / "a.vsix") as archive:
        package = json.loads(archive.read("extension/package.json"))
        assert b"DebugAdapterExecutable" in archive.read(f"extension/{package['main']}")
    (debugger,), (example,) = package["contributes"]["debuggers"], json.loads(documented("json"))["configurations"]
    assert example["type"] == debugger["type"]
    assert debugger["configurationAttributes"]["launch"]["properties"].keys() >= {
        "program",
        "args",
        "core",
        "ssh",
        "gdb",
    }
