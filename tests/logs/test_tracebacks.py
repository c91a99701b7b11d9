"""Python's tracebacks: whose frame is named, in chains, among other ranks, and when they are cut."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.logs.forms import explained, ids, prefixed, said

ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
PACKAGES = "/env/lib/python3.12/site-packages"


def traceback(*frames, error=ILLEGAL):
    lines = [f'  File "{file}", line {line}, in f\n    {code}' for file, line, code in frames]
    return "\n".join(["Traceback (most recent call last):", *lines, error]) + "\n"


def surfaced(finding):
    return finding["surfaced_at"]["file"], finding["surfaced_at"]["line"]


def test_what_python_really_prints(tmp_path):
    (script := tmp_path / "job.py").write_text(
        "import json\n"
        "def hook(_):\n"
        "    raise RuntimeError('CUDA error: misaligned address')\n"
        "try:\n"
        "    json.loads('{}', object_hook=hook)\n"
        "except RuntimeError as error:\n"
        "    raise ValueError('the step failed') from error\n"
    )
    (finding,) = explained(subprocess.run([sys.executable, script], capture_output=True, text=True).stderr)
    assert (finding["error"], surfaced(finding)) == ("cudaErrorMisalignedAddress", (str(script), 3))
    assert "ValueError: the step failed" in finding["inferred"][0] and "line" not in finding


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (["/srv/a.py", f"{PACKAGES}/transformers/model.py", f"{PACKAGES}/torch/nn/linear.py"], 0),
        (["/env/bin/vllm", f"{PACKAGES}/vllm/runner.py", f"{PACKAGES}/torch/_ops.py"], 1),
        (["/srv/a.py", "/tmp/torchinductor_me/ab/cab.py", "/usr/lib/python3.12/contextlib.py", "<string>"], 0),
        ([r"C:\work\a.py", r"C:\env\Lib\site-packages\torch\cuda\memory.py", r"C:\env\Lib\runpy.py"], 0),
    ],
)
def test_the_users_last_frame(files, named):
    (finding,) = explained(traceback(*((file, 7, "go()") for file in files)))
    assert surfaced(finding) == (files[named], 7)


def test_only_a_real_launch_names_a_kernel():
    for library, is_launch in [("triton/runtime/jit.py", True), ("torch/nn/module.py", False)]:
        (finding,) = explained(traceback(("a.py", 1, "y = steps[(n[0],)](x)"), (f"{PACKAGES}/{library}", 2, "run()")))
        assert ("launching steps" in said(finding)) == is_launch and "kernel" not in finding


def test_ranks_that_print_at_once():
    texts = [traceback(("a.py", 1, "x()"), ("b.py", 2, "y()")), traceback(("c.py", 3, "z()"), error="KeyError: 'k'")]
    lines = [prefixed(f"[rank{rank}]: ")(text).splitlines() for rank, text in enumerate(texts)]
    crash, other = explained(*itertools.chain(*itertools.zip_longest(*lines, fillvalue="")))
    assert [(surfaced(finding), finding["ranks"]) for finding in (crash, other)] == [
        (("b.py", 2), [0]),
        (("c.py", 3), [1]),
    ]


def test_with_no_prefix_a_mixed_stack_is_not_called_seen():
    lines = traceback(("a.py", 1, "x()")).splitlines()
    (finding,) = explained(*itertools.chain(*zip(lines, lines, strict=True)))
    assert "a.py:1" in finding["inferred"][0]


@pytest.mark.parametrize(
    ("prefix", "rank"),
    [
        ("(VllmWorker rank=3 pid=77) ERROR 01-01 10:00:00 [executor.py:7] ", 3),
        ("(Worker_TP3_EP3 pid=77) ", 3),
        ("(Worker_PP1_TP3 pid=77) ", None),
        ("(Policy[rank=3] pid=77, ip=10.0.0.1) ", 3),
        ("[2026-01-01 10:00:00 TP3] ", 3),
        ("[3]<stderr>:", 3),
        ("Jan 01 10:00:00 node7 server[77]: ", None),
        ("node7: ", None),
    ],
)
def test_prefixes(prefix, rank):
    (finding,) = explained(prefixed(prefix)(traceback(("a.py", 1, "x()"))))
    assert (surfaced(finding), finding.get("ranks")) == (("a.py", 1), rank and [rank])


def test_notebooks_and_boxes():
    notebook = (
        "RuntimeError     Traceback (most recent call last)\nCell In[4], line 2\n----> 2 y = f(x)\n\n"
        f"File {PACKAGES}/torch/a.py:9, in f(x)\n---> 9 g()\n"
    )
    boxed = "╭── Traceback (most recent call last) ──╮\n│ /srv/a.py:12 in step      │\n│ ❱ 12 │ y = f(x)   │\n╰────╯"
    assert [surfaced(explained(text, ILLEGAL)[0]) for text in (notebook, boxed)] == [
        ("Cell In[4]", 2),
        ("/srv/a.py", 12),
    ]


def test_a_traceback_inside_a_json_record():
    text = traceback(("a.py", 1, "x()")).replace('"', '\\"').replace("\n", "\\n")
    assert surfaced(explained(f'{{"level": "error", "message": "{text}"}}')[0]) == ("a.py", 1)


def test_a_cut_traceback_gives_what_it_holds():
    lines = traceback(("a.py", 1, "x()"), ("b.py", 2, "y()")).splitlines()
    without_start, without_end = explained(*lines[3:])[0], explained(*lines[:-1])[0]
    assert (without_start["id"], surfaced(without_start)) == ("cuda-error", ("b.py", 2))
    assert (without_end["severity"], surfaced(without_end)) == ("error", ("b.py", 2))


def test_code_in_a_traceback_is_not_read_as_an_error():
    code = 'raise RuntimeError("CUDA error: out of memory")'
    assert ids(explained(traceback(("a.py", 1, code), ("b.py", 2, "y()"), error="KeyError: 'k'"))) == [
        "python-exception"
    ]


def test_an_earlier_stack_is_not_given_to_a_later_error():
    stack = ['  File "a.py", line 1, in f', "    warn()", *["step done"] * 200]
    (finding,) = explained(*stack, ILLEGAL)
    assert "surfaced_at" not in finding
    handled = traceback(("a.py", 1, "x()"), error="KeyError: 'k'")
    assert "surfaced_at" not in explained(handled, "CUDA error: misaligned address")[0]


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_what_pytest_really_prints(tmp_path, style):
    (library := tmp_path / "site-packages/triton").mkdir(parents=True)
    (library / "jit.py").write_text(
        f"def run():\n    launch()\ndef launch():\n    raise RuntimeError({ILLEGAL.partition(': ')[2]!r})\n"
    )
    (tmp_path / "test_a.py").write_text(
        "import runpy\n"
        "blend = {1: runpy.run_path('site-packages/triton/jit.py')['run']}\n"
        "def test_launch():\n"
        "    [list][0]()\n"
        "    blend[1]()\n"
        "def test_copy():\n"
        "    raise RuntimeError('CUDA error: out of memory')\n"
    )
    argv = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--tb={style}"]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    crash, memory = explained(
        subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    )
    assert [(Path(file).name, line) for file, line in map(surfaced, (crash, memory))] == [
        ("test_a.py", 5),
        ("test_a.py", 7),
    ]
    assert "launching blend" in said(crash)


def test_a_parent_that_quotes_its_childs_traceback():
    parent = traceback(("a.py", 1, "x()"), error="RuntimeError: Caught RuntimeError in replica 1 on device 1.")
    (finding,) = explained(parent + "Original " + traceback(("b.py", 2, "y()")))
    assert (finding["id"], surfaced(finding)) == ("cuda-error", ("b.py", 2))
