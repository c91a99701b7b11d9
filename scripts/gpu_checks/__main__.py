"""Runs one check, and writes its outcome to NAME.outcome. The arguments are its name and the settings in JSON."""

import asyncio
import contextlib
import json
import signal
import sys
import traceback

from scripts.gpu_checks import CHECKS
from scripts.gpu_checks.bench import Bench, Settings


async def outcome(name: str, settings: Settings) -> dict:
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    try:
        async with contextlib.AsyncExitStack() as stack:
            return {"result": "passed", "detail": await CHECKS[name].run(Bench(settings, name, stack)) or ""}
    except asyncio.CancelledError:
        return {"result": "failed", "detail": "It ran out of time."}
    except BaseException as error:  # a missing tool raises pytest's skip, which is no Exception
        traceback.print_exc()
        return {"result": "failed", "detail": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    name, settings = sys.argv[1], Settings(**json.loads(sys.argv[2]))
    (settings.folder / f"{name}.outcome").write_text(json.dumps(asyncio.run(outcome(name, settings))))
