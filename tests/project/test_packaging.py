"""What an installer is told. .ci/run then installs a wheel, a git URL and a zip, and starts each."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.rig.toolchain import ROOT

NVIDIA_TOOLS = {"nvidia-cuda-cuobjdump", "nvidia-cuda-nvdisasm"}


def required(**environment):
    requirements = map(Requirement, WheelBuilder(str(ROOT)).metadata.core.dependencies)
    return {wanted.name for wanted in requirements if not wanted.marker or wanted.marker.evaluate(environment)}


@pytest.mark.parametrize(
    ("system", "processor", "tag", "tools"),
    [
        ("linux", "x86_64", "manylinux_2_28_x86_64", NVIDIA_TOOLS),
        ("linux", "aarch64", "manylinux_2_28_aarch64", NVIDIA_TOOLS),
        ("linux", "ppc64le", "manylinux_2_28_ppc64le", set()),
        ("linux", "x86_64", "musllinux_1_2_x86_64", set()),
        ("darwin", "x86_64", "macosx_13_0_x86_64", set()),
    ],
)
def test_nvidias_tools_are_asked_for_only_where_they_exist(monkeypatch, system, processor, tag, tools):
    monkeypatch.setattr("packaging.tags.platform_tags", lambda: iter([tag]))
    assert required(sys_platform=system, platform_machine=processor) & NVIDIA_TOOLS == tools


def test_every_library_that_is_imported_is_declared():
    modules = set()
    for path in (ROOT / "cudaview").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"cudaview"}
    providers = {"mcp": ["mcp"], **packages_distributions()}
    optional = {Requirement(each).name for each in WheelBuilder(str(ROOT)).metadata.core.optional_dependencies["mcp"]}
    assert {canonicalize_name(providers[package][0]) for package in packages} <= required() | optional


def test_a_wheel_has_the_themes_and_needs_no_link():
    """pip unpacks a link in a zip as a file that holds its target's name."""
    files = {file.distribution_path for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    assert {"cudaview/themes/dark.yaml", "cudaview/py.typed", "cudaview/catalogue/failures.yaml"} <= files
    assert [path for path in (ROOT / "cudaview").rglob("*") if path.is_symlink()] == []
