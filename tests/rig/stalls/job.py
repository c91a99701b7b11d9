"""LAUNCHER WAIT FAULT RANK: a real job on Gloo. At its third step one rank does the fault, and the rest wait.

A culprit's line ends in a comment with its fault's name. It is run by the Python that has torch.
"""

import concurrent.futures
import ctypes
import os
import queue
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist

LAUNCHER, WAIT, FAULT, BAD = *sys.argv[1:4], int(sys.argv[4])
SIZE = int(os.environ.get("WORLD_SIZE", 3))


def fetch_in_thread():
    threading.Event().wait()


def fail(step):
    if FAULT == "sleep":
        time.sleep(9999)  # sleep
    elif FAULT == "lock":
        (lock := threading.Lock()).acquire()
        lock.acquire()  # lock
    elif FAULT == "file":
        os.mkfifo("model.pt")
        torch.save(torch.ones(4), "model.pt")  # file
    elif FAULT == "socket":
        ours, _theirs = socket.socketpair()
        ours.recv(1)  # socket
    elif FAULT == "regex":
        re.match(r"(x+x+)+y", "x" * 80)  # regex
    elif FAULT == "child":
        subprocess.run(["sleep", "9999"])  # child
    elif FAULT == "queue":
        queue.Queue().get()  # queue
    elif FAULT == "pool":
        concurrent.futures.ThreadPoolExecutor().submit(fetch_in_thread).result()  # pool
    elif FAULT == "poll":
        while not os.path.exists("ready"):
            time.sleep(0.05)  # poll
    elif FAULT == "loop":
        while step: step = step * 3 % 1000 + 1  # fmt: skip # noqa: E701 # loop
    elif FAULT == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif FAULT == "exit":
        os._exit(0)
    elif FAULT == "raise":
        raise LookupError("no such sample")  # raise
    elif FAULT == "crash":
        ctypes.CDLL(None).strlen(ctypes.c_void_p(16))  # crash


def work(rank, step):
    if FAULT == "slow-input" and rank == BAD:
        time.sleep(0.4)  # slow-input
    elif FAULT == "slow-code" and rank == BAD:
        sum(range(8_000_000))  # slow-code
    elif FAULT == "uneven":
        time.sleep(random.uniform(0, 0.4))
    elif FAULT == "checkpoints" and rank == BAD and step % 25 == 24:
        time.sleep(2)
    elif FAULT == "computes":
        torch.ones(500, 500) @ torch.ones(500, 500)
    elif FAULT == "long-steps":
        time.sleep(3)
    time.sleep(0.05)


class Samples(torch.utils.data.Dataset):
    def __init__(self, rank):
        self.rank = rank

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if FAULT == "worker" and (self.rank, index) == (BAD, 2):
            os.read(os.pipe()[0], 1)  # worker
        return torch.ones(8)


def meeting(rank):
    """Gives what the ranks do together in each step."""
    net = torch.nn.Linear(8, 8)
    if WAIT == "ddp":
        net = torch.nn.parallel.DistributedDataParallel(net)
    if WAIT in ("fsdp", "dtensor"):
        from torch.distributed import fsdp, tensor

        mesh = tensor.init_device_mesh("cpu", (SIZE,))
        net = fsdp.fully_shard(net, mesh=mesh)

    def ring(x):
        sent = dist.isend(x, (rank + 1) % SIZE)
        dist.recv(x.clone(), (rank - 1) % SIZE)
        sent.wait()
        dist.barrier()

    return {
        "ddp": lambda x: net(x).sum().backward(),
        "fsdp": lambda x: net(x).sum().backward(),
        "dtensor": lambda x: tensor.DTensor.from_local(x, mesh, [tensor.Partial()]).full_tensor().sum(),
        "work": lambda x: dist.all_reduce(x, async_op=True).wait(),
        "future": lambda x: torch.futures.wait_all([dist.all_reduce(x, async_op=True).get_future()]),
        "barrier": lambda x: dist.barrier(),
        "objects": lambda x: dist.all_gather_object([None] * SIZE, rank),
        "ring": ring,
    }.get(WAIT, dist.all_reduce)


def train(rank):
    meet = meeting(rank)
    has_workers = FAULT in ("worker", "computes")
    for step, x in enumerate(torch.utils.data.DataLoader(Samples(rank), num_workers=has_workers)):
        if step == 1:
            print("ready", flush=True)
        if (step, rank) == (2, BAD):
            fail(step)
        work(rank, step)
        meet(x)


def main(rank):
    timeout = timedelta(seconds=float(os.environ.get("TIME_OUT", 900)))
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", timeout, SIZE, rank)
    if WAIT == "thread":
        (loop := threading.Thread(target=train, args=[rank], name="loop")).start()
        loop.join()
    else:
        train(rank)


if __name__ == "__main__":
    if LAUNCHER == "spawn":
        torch.multiprocessing.spawn(main, nprocs=SIZE)
    else:
        main(int(os.environ.get("RANK") or os.environ["PMI_RANK"]))
