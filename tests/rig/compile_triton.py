"""Compiles one Triton kernel with no GPU. `libraries.triton_file` runs this, with Triton on its path."""

import ast
import builtins
import contextlib
import json
import sys
import types
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def kernels_in(path: Path, packages: Path, loaded: dict) -> types.ModuleType:
    """Loads a file's kernels, without their autotuners, and without the statements that need PyTorch."""

    def load(name, scope=None, names=None, wanted=(), level=0):
        own = packages / name.replace(".", "/")
        found = next((file for file in (own.with_suffix(".py"), own / "__init__.py") if file.is_file()), None)
        return kernels_in(found, packages, loaded) if found else __import__(name, scope, names, wanted, level)

    if path not in loaded:
        module = loaded[path] = types.ModuleType(path.stem)
        module.__builtins__, tree = vars(builtins) | {"__import__": load}, ast.parse(path.read_bytes())
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            function.decorator_list = [call for call in function.decorator_list if "triton.jit" in ast.unparse(call)]
        for statement in tree.body:
            with contextlib.suppress(Exception):
                exec(compile(ast.Module([statement], []), path, "exec"), vars(module))
    return loaded[path]


def main(job: dict, out: Path) -> None:
    kernel = getattr(kernels_in(Path(job["source"]), Path(job.get("packages", "/nowhere")), {}), job["kernel"])
    passed = [name for name in kernel.arg_names if name not in job["constants"]]
    kinds = dict(zip(passed, job["types"], strict=True))
    signature = {name: kinds.get(name, "constexpr") for name in kernel.arg_names}
    aligned = {
        (kernel.arg_names.index(name),): [["tt.divisibility", 16]]
        for name, kind in kinds.items()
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
