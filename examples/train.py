"""train.py [late]: with `late`, rank 1 never comes to the third all_reduce."""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist


def load_batch():
    time.sleep(3600)


def step(number, fault):
    is_odd = dist.get_rank() == 1 and number == 2
    if number == 2:
        print("at step 2", flush=True)
    if is_odd and fault == "late":
        load_batch()
    dist.all_reduce(torch.ones(8))


dist.init_process_group("gloo", timeout=timedelta(seconds=float(os.environ.get("TIME_OUT", 600))))
for number in range(3):
    step(number, sys.argv[1] if sys.argv[1:] else "")
dist.destroy_process_group()
