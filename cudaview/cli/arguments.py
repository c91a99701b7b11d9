"""The command line's grammar."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cudaview import __version__
from cudaview.errors import CudaviewError

if TYPE_CHECKING:
    from cudaview.settings import Settings

_USAGE = """cudaview [OPTIONS] PROGRAM [ARGS...]   debug a program
       cudaview [OPTIONS] DUMP                open a GPU core dump
       cudaview [OPTIONS] LOG                 browse the findings of a log beside the source
       cudaview demo [NAME]                   try it with no GPU and no cuda-gdb
       cudaview attach [PID...]               attach to a running process, or to the ranks of a job
       cudaview explain PATH...               the cause of a crash, from dumps, logs, traces or a folder of them
       cudaview catch COMMAND...              run a job with dumps switched on, and explain its crash
       cudaview snap [PID...]                 say what holds up a running job, which goes on
       cudaview origin OPTIONS PROGRAM        find what made a NaN, an Inf or a wrong element
       cudaview replay TRACE                  step through a recording
       cudaview run RECIPE                    a scripted session, from a YAML file
       cudaview dap, cudaview mcp             serve an editor or a coding agent
       cudaview doctor [TARGET]               check the set-up, and a program, a dump or a PID"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CudaviewError(f"{message}. See cudaview --help")


def _mapping(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals and new):
        raise argparse.ArgumentTypeError(f"write OLD=NEW, not {text}")
    return old, new


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isascii() and name.isidentifier()) or "\n" in value:
        raise argparse.ArgumentTypeError("write NAME=VALUE, on one line")
    return name, value


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise argparse.ArgumentTypeError(f"write a whole number, not {text}")
    return int(text)


def _add_program_options(add: Callable[..., object]) -> None:
    add("--stdin", metavar="FILE", default="", help="the program's input, as with `cudaview ./app < FILE`")
    add("--env", metavar="NAME=VALUE", type=_variable, action="append", default=[], help="set a variable for it")
    add("--cwd", metavar="FOLDER", default="", help="run it in that folder")


def _add_session_options(parser: _Parser) -> None:
    _add_program_options(add := parser.add_argument_group("for a live session").add_argument)
    add("-ex", "--ex", metavar="COMMAND", dest="startup", action="append", default=[], help="run a cuda-gdb command")
    add("-x", "--command", metavar="FILE", dest="startup", action="append", type=Path, help="run a file of them")
    add("--break-on-failed-calls", action="store_true", help="stop at every CUDA call that fails")
    add("--launch", metavar="LAUNCHER", default="", help="debug the ranks that this starts, as in 'mpirun -n 4'")
    add("--ranks", metavar="LIST", default="", help="only these, as in 0,3; the others run untouched")
    add("--fresh", action="store_true", help="use no init file and no saved session")


def _parser(usage: str, description: str, has_screen: bool = True) -> _Parser:
    # Every command takes every option, but its help leaves out those of a screen that it does not have.

    def of_screen(text: str) -> str:
        return text if has_screen else argparse.SUPPRESS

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
        default=os.environ.get("CUDAVIEW_THEME", ""),
        help=of_screen("dark, light, colorblind, or a YAML file"),
    )
    add("--ascii", action="store_true", help=of_screen("draw with ASCII only"))
    add("--record", metavar="FILE", default="", help=of_screen("save every stop as a trace, for `cudaview replay`"))
    add(
        "--backend-log",
        action="store_true",
        help=of_screen("log the driver's back end, to see what a slow start is busy with"),
    )
    add("--force", action="store_true", help="go on, though a check foresees failure")
    add("--json", action="store_true", help="print the report as JSON")
    add("--markdown", action="store_true", help="print the report as Markdown")
    return parser


def _doctor() -> _Parser:
    parser = _parser(
        "cudaview doctor [TARGET] [OPTIONS]",
        "Run the checks that come before a session, and no more.",
        has_screen=False,
    )
    parser.add_argument("target", nargs="?", default="", metavar="TARGET", help="a program, a dump or a PID")
    parser.add_argument("args", nargs="*", metavar="ARG", help="the program's, after --")
    return parser


def _attach() -> _Parser:
    parser = _parser("cudaview attach [PID...] [OPTIONS]", "Attach to a running process or job. Quitting detaches.")
    about = "a process, several ranks or their launcher; if left out, choose among those that use CUDA"
    parser.add_argument("pids", nargs="*", type=int, metavar="PID", help=about)
    _add_session_options(parser)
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


def _explain() -> _Parser:
    parser = _parser(
        "cudaview explain PATH... [OPTIONS]", "Name the cause of a crash or a hang. It needs no GPU.", has_screen=False
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a dump, a log, a trace, a folder, or - for standard input"
    )
    return parser


def _duration(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smh]?)", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is no time. Write one as 30s, 10m or 2h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def _catch() -> _Parser:
    parser = _parser(
        "cudaview catch [OPTIONS] COMMAND...",
        "Run a job with dumps switched on, and explain its crash.",
        has_screen=False,
    )
    add = parser.add_argument
    add("--dir", metavar="FOLDER", default="cudaview-dumps", help="each run that fails leaves a folder in this one")
    add("--keep", metavar="RUNS", type=_count, default=10, help="how many of those runs stay: 10 by default, 0 for all")
    add("--strict", action="store_true", help="end with status 1 for an error finding, though the job gave 0")
    add(
        "--every",
        metavar="TIME",
        type=_duration,
        default=30,
        help="how often to note where each process is: 30s, 0 for never",
    )
    add("--stall", metavar="TIME", type=_duration, default=0, help="end a job in which nothing has moved for so long")
    add("--report", metavar="FILE", default="", help="always write the JSON report there")
    add("--memory", action="store_true", help="keep global memory, which makes a dump as large as the memory in use")
    add("--blocking", action="store_true", help="make launches wait for their kernels: slower, but it names the line")
    add(
        "--sanitizer",
        metavar="TOOL",
        default="",
        help="run under compute-sanitizer: memcheck, racecheck, synccheck or initcheck",
    )
    add("job", nargs=argparse.REMAINDER, metavar="COMMAND")
    return parser


def _snap() -> _Parser:
    parser = _parser(
        "cudaview snap [PID...] [OPTIONS]", "Say what holds up a running job, which goes on.", has_screen=False
    )
    add = parser.add_argument
    add(
        "pids", nargs="*", type=int, metavar="PID", help="a launcher or a rank; if left out, the one job on the machine"
    )
    add(
        "--for", dest="seconds", metavar="TIME", type=_duration, default=10, help="the longest to watch: 10s by default"
    )
    add("--yes", action="store_true", help="take dumps of a job under `cudaview catch`, though that ends it")
    add(
        "--attach",
        action=argparse.BooleanOptionalAction,
        help="read the GPU with cuda-gdb, which stops each rank for seconds, switches its dumps off and could kill it",
    )
    return parser


def _origin() -> _Parser:
    parser = _parser(
        "cudaview origin --kernel NAME --array ARRAY [--against REF] [OPTIONS] PROGRAM [ARGS...]",
        "Find what made a NaN, an Inf or a wrong element. It may run the program several times.",
        has_screen=False,
    )
    add = parser.add_argument
    add("--kernel", metavar="NAME", required=True, help="the kernel after whose launches the array is looked at")
    add("--array", metavar="ARRAY", required=True, help="an argument or an expression, with its shape: 'out 12x64'")
    add("--against", metavar="REF", default="", help="a .npy file, or an array of the host's; without it, NaN and Inf")
    add("--nth", metavar="N", type=_count, help="look only at that launch of the kernel, from 1")
    _add_program_options(add)
    add("target", metavar="PROGRAM")
    parser.add_argument("args", nargs=argparse.REMAINDER, metavar="ARGS").required = False
    return parser


def _dap() -> _Parser:
    parser = _parser("cudaview dap [OPTIONS]", "Serve an editor, on standard input and output.", has_screen=False)
    parser.add_argument("--vsix", metavar="FILE", default="", help="only build the extension for VS Code")
    return parser


def _mcp() -> _Parser:
    parser = _parser("cudaview mcp [OPTIONS]", "Serve a coding agent, on standard input and output.", has_screen=False)
    parser.add_argument("--skill", action="store_true", help="only print the file that tells an agent what to use when")
    return parser


def _replay() -> _Parser:
    parser = _parser("cudaview replay TRACE [OPTIONS]", "Step through a recording. It needs no CUDA.")
    parser.add_argument("trace", metavar="TRACE")
    return parser


def _demo() -> _Parser:
    parser = _parser("cudaview demo [NAME] [OPTIONS]", "The same screen, on a mocked cuda-gdb and an invented GPU.")
    parser.add_argument(
        "name",
        nargs="?",
        default="illegal-address",
        help="illegal-address, divergent-barrier, mask-mismatch, pipeline-deadlock or nan",
    )
    return parser


_SUBCOMMANDS = {"demo": _demo, "doctor": _doctor, "attach": _attach, "run": _run}
_SUBCOMMANDS |= {"explain": _explain, "catch": _catch, "snap": _snap, "replay": _replay, "origin": _origin}
_SUBCOMMANDS |= {"dap": _dap, "mcp": _mcp}


def settings_for(options: argparse.Namespace) -> Settings:
    """Loads the user's settings. A recipe does the same for everyone, so it gets none."""
    from cudaview import settings  # --help must not wait for it

    return settings.Settings() if options.command == "run" else settings.load()


def debugger_for(options: argparse.Namespace) -> str:
    return str(options.gdb or settings_for(options).debugger_for(options.ssh, options.via))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Reads the command line.

    `command` names the module that carries it out. A program named like a subcommand is given as ./NAME.
    """
    parser = _parser(_USAGE, "A terminal front end for cuda-gdb that shows the whole GPU.")
    _add_session_options(parser)
    parser.add_argument("-p", "--pid", type=int, metavar="PID", help="attach to a running process")
    parser.add_argument(
        "--args", dest="names_a_program", action="store_true", help="a program and its arguments follow"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help=argparse.SUPPRESS)  # there is no banner anyway
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    words = options.words[options.words[:1] == ["--"] :]
    if options.pid is not None:
        if len(words) > 1:  # gdb takes the program too
            raise CudaviewError("-p attaches to a process that has its arguments already")
        options.command, options.pids = "attach", [options.pid]
        return options
    if not words:
        raise CudaviewError("name a program or a dump, as in `cudaview ./app`, or try `cudaview demo`")
    if words[0] in _SUBCOMMANDS and not options.names_a_program:
        options.command = words[0]
        own = _SUBCOMMANDS[words[0]]()
        return (own.parse_args if words[0] in ("catch", "origin") else own.parse_intermixed_args)(words[1:], options)
    options.command, options.target, options.args = "debug", words[0], words[1:]
    return options
