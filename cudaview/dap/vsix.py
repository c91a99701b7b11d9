"""Builds the extension for VS Code. The keys of its launches come from those of a recipe's target."""

from __future__ import annotations

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

from cudaview import __version__
from cudaview.dap.wire import Json
from cudaview.errors import CudaviewError
from cudaview.recipes.conversation import Opening
from cudaview.recipes.schema import of_keys

_ABOUT = "Debug CUDA and Triton kernels, and GPU core dumps, with cuda-gdb"
_LANGUAGES = ("cuda-cpp", "cpp", "c", "python")
_EXAMPLES: dict[str, Json] = {
    "Debug a program": {"request": "launch", "program": "${workspaceFolder}/app", "args": []},
    "Debug this script": {"request": "launch", "program": "python", "args": ["${file}"]},
    "Open a GPU dump": {"request": "launch", "core": "${workspaceFolder}/gpu.core"},
    "Try the demo": {"request": "launch", "demo": "illegal-address"},
}
_MANIFEST = f"""<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="cudaview" Version="{__version__}" Publisher="cudaview"/>
    <DisplayName>cudaview</DisplayName>
    <Description xml:space="preserve">{_ABOUT}</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/></Assets>
</PackageManifest>
"""
_TYPES = """<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""


def _package() -> Json:
    keys = {"properties": of_keys(Opening)["properties"]}
    examples = [{"type": "cudaview", "name": name, **example} for name, example in _EXAMPLES.items()]
    # An editor seldom has a virtual environment on its PATH, so the default is the cudaview that builds this.
    own = shutil.which("cudaview", path=os.path.dirname(sys.executable)) or shutil.which("cudaview") or "cudaview"
    path = {"type": "string", "default": own, "scope": "machine", "description": "The cudaview command"}
    debugger = {
        "type": "cudaview",
        "label": "cudaview",
        "languages": _LANGUAGES[:1],
        "configurationAttributes": {"launch": keys, "attach": keys},
        "initialConfigurations": examples,
    }
    return {
        "name": "cudaview",
        "publisher": "cudaview",
        "version": __version__,
        "description": _ABOUT,
        "categories": ["Debuggers"],
        "engines": {"vscode": "^1.80.0"},
        "extensionKind": ["workspace"],
        "main": "extension.js",
        "activationEvents": ["onDebugResolve:cudaview"],
        "contributes": {
            "breakpoints": [{"language": language} for language in _LANGUAGES],
            "debuggers": [debugger],
            "configuration": {"title": "cudaview", "properties": {"cudaview.path": path}},
        },
    }


def build(path: Path) -> None:
    try:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("[Content_Types].xml", _TYPES)
            archive.writestr("extension.vsixmanifest", _MANIFEST)
            archive.writestr("extension/package.json", json.dumps(_package(), indent=2))
            archive.writestr("extension/extension.js", Path(__file__).with_name("extension.js").read_bytes())
    except OSError as error:
        raise CudaviewError(f"{path} cannot be written: {error.strerror}") from error
