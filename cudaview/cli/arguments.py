from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import NoReturn

from cudaview import __version__
from cudaview.errors import CudaviewError

_USAGE = """cudaview [OPTIONS] PROGRAM [ARGS...]   debug a program
       cudaview [OPTIONS] DUMP                open a GPU core dump
       cudaview demo [NAME]                   try it with no GPU and no cuda-gdb
       cudaview attach [PID]                  attach to a running process
       cudaview run RECIPE                    a scripted session, from a YAML file
       cudaview doctor [TARGET]               check the set-up, and a program, a dump or a PID"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CudaviewError(f"{message}. See cudaview --help")


def _mapping(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals and new):
        raise argparse.ArgumentTypeError(f"write OLD=NEW, not {text}")
    return old, new


def _parser(usage: str, description: str) -> _Parser:
    parser = _Parser(prog="cudaview", usage=usage, description=description, allow_abbrev=False)
    add = parser.add_argument
    add("--version", action="version", version=f"cudaview {__version__}")
    add("--gdb", metavar="PATH", default="", help="the cuda-gdb to run")
    add("--ssh", metavar="HOST", default="", help="run cuda-gdb on that machine")
    add("--via", metavar="PREFIX", default="", help="run it through a command, such as 'docker exec -i NAME'")
    add("--host-core", metavar="CORE", default="", help="a host core to open beside a GPU dump")
    add("--program", metavar="PATH", default="", help="the program that wrote that host core")
    add("--source-map", metavar="OLD=NEW", type=_mapping, action="append", default=[], help="where source has moved")
    add(
        "--theme",
        metavar="NAME",
        default=os.environ.get("CUDAVIEW_THEME") or "dark",
        help="dark, light, colorblind, or a YAML file",
    )
    add("--ascii", action="store_true", help="draw with ASCII only")
    add("--force", action="store_true", help="go on, though a check foresees failure")
    add("--json", action="store_true", help="print the report as JSON")
    add("--markdown", action="store_true", help="print the report as Markdown")
    return parser


def _doctor() -> _Parser:
    parser = _parser("cudaview doctor [TARGET] [OPTIONS]", "Run the checks that come before a session, and no more.")
    parser.add_argument("target", nargs="?", default="", metavar="TARGET", help="a program, a dump or a PID")
    parser.add_argument("args", nargs="*", metavar="ARG", help="the program's, after --")
    return parser


def _attach() -> _Parser:
    parser = _parser("cudaview attach [PID] [OPTIONS]", "Attach to a running process. Quitting detaches.")
    parser.add_argument("pid", nargs="?", type=int, metavar="PID", help="if left out, choose among those that use CUDA")
    return parser


def _run() -> _Parser:
    parser = _parser("cudaview run RECIPE [OPTIONS]", "Run a recipe. It is code: trust it as you would a script.")
    add = parser.add_argument
    add("recipe", nargs="?", default="", metavar="RECIPE")
    add("--set", metavar="NAME=VALUE", action="append", default=[], help="give a variable its value")
    add("--junit", metavar="FILE", default="", help="also write the results as JUnit XML")
    add("--check", action="store_true", help="only validate the recipe")
    add("--schema", action="store_true", help="print the JSON Schema of recipes")
    return parser


def _demo() -> _Parser:
    parser = _parser("cudaview demo [NAME] [OPTIONS]", "The same screen, on a mocked cuda-gdb and an invented GPU.")
    parser.add_argument(
        "name", nargs="?", default="illegal-address", help="illegal-address, divergent-barrier or mask-mismatch"
    )
    return parser


_SUBCOMMANDS = {"demo": _demo, "doctor": _doctor, "attach": _attach, "run": _run}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """`command` names the module that carries it out. A program named like a subcommand is given as ./NAME."""
    parser = _parser(_USAGE, "A terminal front end for cuda-gdb that shows the whole GPU.")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    words = options.words[options.words[:1] == ["--"] :]
    if not words:
        raise CudaviewError("name a program or a dump, as in `cudaview ./app`, or try `cudaview demo`")
    if words[0] in _SUBCOMMANDS:
        options.command = words[0]
        return _SUBCOMMANDS[words[0]]().parse_args(words[1:], options)
    options.command, options.target, options.args = "debug", words[0], words[1:]
    return options
