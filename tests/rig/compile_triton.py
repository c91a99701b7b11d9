"""Compiles one Triton kernel with no GPU. `libraries.triton_file` runs this, with Triton on its path."""

import importlib.util
import json
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def main(job: dict, out: Path) -> None:
    spec = importlib.util.spec_from_file_location(Path(job["source"]).stem, job["source"])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel = getattr(module, job["kernel"])
    passed = [name for name in kernel.arg_names if name not in job["constants"]]
    types = dict(zip(passed, job["types"], strict=True))
    signature = {name: types.get(name, "constexpr") for name in kernel.arg_names}
    aligned = {
        (kernel.arg_names.index(name),): [["tt.divisibility", 16]]
        for name, kind in types.items()
        if name not in job["unaligned"] and kind.startswith(("*", "i", "u"))
    }
    target = GPUTarget("cuda", int(job["arch"].removeprefix("sm_")), 32)
    compiled = triton.compile(ASTSource(kernel, signature, job["constants"], aligned), target, job["options"])
    out.write_bytes(compiled.asm["cubin"])
    for stage in ("ptx", "ttgir"):
        out.with_suffix(f".{stage}").write_text(compiled.asm[stage])
    out.with_suffix(".json").write_text(json.dumps(compiled.metadata._asdict(), default=str))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
