"""What has become of processes that a test has started."""

import contextlib
import os
import re
import select
from pathlib import Path

from tests.terminal import PATIENCE


def are_gone(pids):
    """Waits for each to end."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as handle:
            if not select.select([handle], [], [], PATIENCE)[0]:
                return False
    return True


def is_running(pid):
    """Whether it is neither stopped nor traced."""
    return bool(re.search(r"(?s)State:\s+[RS].*TracerPid:\s+0\n", Path(f"/proc/{pid}/status").read_text()))
