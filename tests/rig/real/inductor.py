"""Writes the Triton that Inductor generates for a few functions into a folder, in PyTorch's Python."""

import sys
from pathlib import Path

import torch
import torch.utils._triton
from torch._inductor import async_compile, config

FUNCTIONS = {
    "embedding": (lambda table, ids: table[ids] * 2, torch.ones(100, 96), torch.zeros(40, dtype=torch.long)),
    "permute": (lambda x, bias: (x.permute(0, 2, 1, 3) + bias).contiguous(), torch.ones(3, 5, 7, 24), torch.ones(24)),
    "squares": (lambda x: x.square().sum(1), torch.ones(30, 3000)),
}


class Generated(BaseException):
    """Carries the source out, before Inductor looks for a GPU to compile it for."""


def stop(self, name, source, *others, **options):
    raise Generated(source.replace(name, "generated"))


config.cpu_backend, config.compile_threads, config.force_disable_caches = "triton", 1, True
async_compile.AsyncCompile.triton, torch.utils._triton.triton_hash_with_backend = stop, str
for name, (function, *inputs) in FUNCTIONS.items():
    try:
        torch.compile(function, dynamic=True)(*inputs)
    except Generated as generated:
        Path(sys.argv[1], f"{name}.py").write_text(generated.args[0])
