"""relay.py DELAY FREEZE COMMAND...: a link that is DELAY seconds slow each way, and silent while FREEZE exists."""

import os
import queue
import subprocess
import sys
import threading
import time


def carry(source: int, sink: int, delay: float, freeze: str) -> None:
    def deliver() -> None:
        while True:
            due, data = waiting.get()
            time.sleep(max(0.0, due - time.monotonic()))
            while os.path.exists(freeze):
                time.sleep(0.1)
            if not data:
                os._exit(0)
            while data:
                data = data[os.write(sink, data) :]

    waiting: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=deliver).start()
    while True:
        data = os.read(source, 1 << 16)
        waiting.put((time.monotonic() + delay, data))
        if not data:
            return


if __name__ == "__main__":
    child = subprocess.Popen(sys.argv[3:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for ends in ((0, child.stdin.fileno()), (child.stdout.fileno(), 1)):
        threading.Thread(target=carry, args=(*ends, float(sys.argv[1]), sys.argv[2])).start()
