from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

from cudaview.cli.arguments import parse
from cudaview.errors import CudaviewError
from cudaview.text import printable

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        return int(importlib.import_module(f"cudaview.cli.{options.command}").main(options))
    except CudaviewError as error:
        print(f"cudaview: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
