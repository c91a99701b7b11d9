import json
import shutil
import signal
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest
import yaml

from cudaview.cli.main import main
from cudaview.recipes import schema
from cudaview.recipes.expectations import same
from tests.conftest import cuda_program, dump, host_program, need
from tests.rig import toolchain
from tests.terminal import CTRL_C, CTRL_Q, Terminal

EXAMPLES = sorted((toolchain.ROOT / "examples").glob("*.yaml"))
DEMO = "target: {demo: illegal-address, args: 2}\n"
FIRST_VERBS = """steps:
  - break: gather.cu:11
  - run
  - focus: {block: [1, 0, 0], thread: [101, 0, 0]}
  - next
  - lanes: index
  - expect: {expr: index, equals: 536870912}
  - gdb: info cuda warps
"""


def values(report, verb):
    return [step.get("value") for step in report["steps"] if step["verb"] == verb]


def test_the_first_verbs(gdb, play, tmp_path):
    shutil.copy(cuda_program("gather"), tmp_path / "app")
    status, report = play("target: {program: ./app, args: [2]}\n" + FIRST_VERBS, "--gdb", gdb)
    assert (status, report["passed"], values(report, "lanes")[0]["index"]["5"]) == (0, True, "536870912")
    assert "Active Lanes Mask" in " ".join(report["steps"][-1]["log"])


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
def test_on_the_demo_however_it_was_saved(play, saved):
    status, report = play(saved(DEMO + FIRST_VERBS))
    assert (status, values(report, "next")[0]["thread"]) == (0, [101, 0, 0])


def test_through_ssh(server, play):
    server()
    assert play(f"target: {{ssh: far, program: {cuda_program('gather')}, args: 2}}\n" + FIRST_VERBS)[0] == 0


@pytest.mark.parametrize("recipe", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples(newest_gdb, play, tmp_path, recipe):
    need("nvcc", "g++")
    text = recipe.read_text()
    jsonschema.validate(yaml.safe_load(text), json.loads(schema.render()))
    name = yaml.safe_load(text)["vars"]["program"]
    shutil.copy(toolchain.cuda_program(recipe.with_name(f"{name[2:]}.cu")), tmp_path / name)
    status, report = play(text, "--gdb", newest_gdb)
    crashes = recipe.stem == "crash_in_ci"
    assert (status, (tmp_path / "crash.core").exists()) == (crashes, crashes), report


def test_a_failed_expectation(tmp_path, capsys):
    steps = (
        'steps:\n- run\n- expect: {expr: index, equals: 7}\n- expect: {all_lanes: index < 1024}\n- echo: "\\e[31m<"\n'
    )
    (recipe := tmp_path / "r.yaml").write_text(DEMO + steps)
    assert main(["run", str(recipe), "--junit", str(tmp_path / "out.xml")]) == 1
    said = capsys.readouterr().out
    assert (
        "(r.yaml:4)\n         index: wanted 7, got 416\n" in said and "false in lane 5;" in said and "\x1b" not in said
    )
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")
    assert suite.find("testcase/failure").get("message") == "index: wanted 7, got 416"


def test_an_exception_fails_a_recipe_that_never_looks_at_it(play):
    status, report = play(DEMO + "steps: [run]\non_exception: [backtrace]")
    assert (status, report["findings"][0]["id"], values(report, "backtrace")[0][1]["line"]) == (
        1,
        "warp-illegal-address",
        13,
    )
    assert play(DEMO + "steps: [run, expect: {exception: warp-illegal-address, line: 3, stop: exception}]")[0] == 0


def test_loops_variables_and_tracepoints(newest_gdb, play):
    status, report = play(
        f"""
        vars: {{blocks: 2, shown: [i, index]}}
        target: {{program: {cuda_program("gather")}, args: ["${{blocks}}"]}}
        steps:
          - trace: {{at: "gather.cu:10", if: threadIdx.x == 3, print: i}}
          - break: gather.cu:11
          - break: gather.cu:16
          - for-each:
              of: hit
              limit: 2
              steps:
                - for_each: {{of: warp, limit: 2, steps: [print: "${{shown}}"]}}
                - for_each: {{of: lane, steps: [expect: {{expr: i % 32, equals: "${{lane}}"}}]}}
                - repeat: {{times: 2, steps: [echo: "${{hit}}.${{i}} $${{kept}}"]}}
          - delete: all
          - continue
          - expect: {{exit_code: 0, output: status 0}}
        """,
        *("--gdb", newest_gdb, "--set", "blocks=1"),
    )
    assert status == 0, report
    assert report["steps"][3]["log"][:2] == ["trace gather.cu:10, block (0,0,0) thread (3,0,0)", "i = 3"]
    assert values(report, "print")[:2] == [{"i": "0", "index": "0"}, {"i": "32", "index": "224"}]
    assert values(report, "echo") == [f"{hit}.{i} ${{kept}}" for hit in range(1, 17) for i in (0, 1)]  # 8 warps, twice


def test_environment_folder_input_and_console_motions(newest_gdb, play, tmp_path):
    target = f"target: {{program: {host_program('talker.c')}, env: {{X: no}}, cwd: .., args: "
    steps = "steps: [break: main, run, gdb: next, expect: {line: 15}, input: hi, interrupt: 1, expect: {output: %s}]"
    assert play(target + "[environment, X]}\n" + steps % f"no {tmp_path.parent}", "--gdb", newest_gdb)[0] == 0
    assert play(target + "echo}\n" + steps % "got hi", "--gdb", newest_gdb)[0] == 0


def test_a_dump_and_its_memory(gdb, play, tmp_path):
    path, truth = dump("fault")
    status, report = play(
        f"""
        target: {{core: {path}}}
        steps:
          - focus: {{lane: {truth["outlier_lane"]}, frame: 1}}
          - expect: {{expr: index, equals: {truth["index"]:#x}}}
          - expect: {{expr: "table[1]@2", equals: [0.5, 1]}}
          - memory: {{expr: tile, shape: [16, 16], save: tile.npy}}
        """,
        *("--gdb", gdb),
    )
    assert status == 0, report
    assert (np.load(tmp_path / "tile.npy") == np.arange(256, dtype="f4").reshape(16, 16)).all()


@pytest.mark.parametrize(
    ("limit", "whose"), [("steps:\n- run:\n  timeout: 200ms", "step"), ("timeout: 1.5\nsteps: [run]", "recipe")]
)
def test_time_limits(play, limit, whose):
    status, report = play(f"target: {{demo: divergent-barrier}}\n{limit}")
    assert status == 1 and report["steps"][-1]["error"].startswith(f"The {whose} timed out")


@pytest.mark.parametrize(
    ("wanted", "actual", "tolerance", "equal"),
    [
        ("0x10", "16", 0, True),
        ("010", "10", 0, True),
        ("1e-3", "0.00100000005", 1e-9, True),
        ("1e-3", "0.00100000005", 0, False),
        ("on", "true", 0, True),
        ("no", "1", 0, False),
        ("12:30", '0x5555 "12:30"', 0, True),
        ("12:30", "750", 0, False),
        ("97", "97 'a'", 0, True),
        ("0", "(float *) 0x0", 0, True),
        (".nan", "-nan(0x400000)", 0, True),
        ("0", "<optimized out>", 1, False),
        ("9007199254740993", "9007199254740992", 0, False),
    ],
)
def test_values_mean_what_was_typed(wanted, actual, tolerance, equal):
    assert same(wanted, actual, tolerance) is equal


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("- run\n- brake: x", ":4: unknown verb `brake`. Did you mean `break`?"),
        ("- break gather.cu:3", ":3: unknown verb `break gather.cu:3`. Write `break: gather.cu:3`."),
        ("- break:", ":3: `break` needs `at`"),
        ("- break:\n  at: x", ":4: `at` cannot stand beside `break`. Indent it under `break`."),
        ("- run:\n  next:", "Start each step with `- `."),
        ("- run: fast", ":3: `run` takes no value"),
        ("- next: many", ":3: `next` takes a whole number, not `many`"),
        ("- interrupt: 12:30", "takes a time such as 30, 500ms, 90s or 2m, not `12:30`"),
        ("- expect:\n    expr: a\n    equal: 1", ":5: unknown key `equal` in `expect`. Did you mean `equals`?"),
        ("- expect: {expr: a}", "takes `expr` and `equals` together"),
        ("- expect: {expr: a, equals: {x = 1}}", "Put quotes round"),
        ("- expect: {stop: breakpont}", "Did you mean `breakpoint`?"),
        ("- expect: {exception: Warp Ilegal Address}", "Did you mean `warp-illegal-address`?"),
        ("- focus: {block: 1, sm: 2}", "takes block and thread, or sm, warp and lane"),
        ("- focus: {block: [1, x]}", "`block` takes a whole number, not `x`"),
        ("- print: !ready", "Put quotes round a value that starts with `!`"),
        ("- print: *p", "Put quotes round"),
        ("- print: ${lane}", "unknown variable `lane`"),
        ("- repeat: {times: 2, steps: [nxt]}", "Did you mean `next`?"),
        ("- repeat: {times: 2, steps: next}", "`steps` takes a list"),
        ("- run\nsetps: []", ":4: unknown key `setps` in the recipe. Did you mean `steps`?"),
        ("- echo: ${a}\nvars: {a: }", "--set a=VALUE"),
        ("- run\nversion: 2", "Upgrade cudaview"),
        ("- !!python/object/apply:os.system [true]", "for a tag"),
        ("- interactive", "needs a terminal"),
        ("- echo: " + "x" * (1 << 20), "which is the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_recipe_is_refused_before_anything_starts(play, steps, message):
    status, error = play(f"target: {{program: ./absent}}\nsteps:\n{steps}\n")
    assert status == 2 and message in error and "\n" not in error.strip()


def test_aliases_that_expand_without_end(play):
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))
    assert "aliases expanded, it passes" in play(f"vars:\n  a0: &a0 x\n{levels}")[1]


def test_a_setting_that_the_recipe_lacks(play):
    assert "Did you mean `size`" in play(DEMO + "vars: {size: 1}\nsteps: []", "--set", "sise=2")[1]


def test_the_screen_saves_a_recipe_that_hands_back_to_the_screen(tmp_path):
    with Terminal("demo", cwd=tmp_path) as terminal:
        terminal.see("int main").send("B11\rr").see("Breakpoint 1").send("gblock 1 thread 100\r]n").see("gather.cu:12")
        terminal.send("windex\r").send(":print i\r").see(r"\$1 = 357").escape().send("S\r").see("Saved 7 steps")
    with open(recipe := tmp_path / "session.yaml", "a") as file:
        file.write("- interactive\n- expect: {line: 13}\n")
    with Terminal("run", recipe) as terminal:
        terminal.see(r"thread \(101,0,0\) SM 1", r"index +536870912 +watch").send("n").see("gather.cu:13")
        assert terminal.send(CTRL_Q).wait_for_exit() == 0


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
@pytest.mark.parametrize("when", ["before", "on", "after"])
def test_a_signal_ends_a_recipe_around_its_screen(tmp_path, name, when):
    steps = ["break: main", "run", *["interactive"] * (when != "before"), "continue", "interactive"]
    (recipe := tmp_path / "hang.yaml").write_text(
        "version: 1\ntarget: {demo: divergent-barrier}\nsteps:\n" + "".join(f"- {step}\n" for step in steps)
    )
    with Terminal("run", recipe) as terminal:
        terminal.see("break" if when == "before" else "int main")
        if when == "after":
            terminal.send(CTRL_Q).see("interactive")
        terminal.child.kill(getattr(signal, name))
        assert terminal.wait_for_exit() == 1 and b"ended by a signal" in terminal.raw


def test_a_saved_interrupt(tmp_path):
    with Terminal("demo", "divergent-barrier", cwd=tmp_path) as terminal:
        terminal.see("int main").send("r").see("Running").send(CTRL_C).see("Interrupted").send("S\r").see("Saved 1")
    assert list(yaml.safe_load((tmp_path / "session.yaml").read_text())["steps"][0]) == ["interrupt"]


def test_a_doubtful_pass_warns_and_fails_only_when_strict(newest_gdb, play):
    recipe = f"target: {{program: {cuda_program('wild')}}}\nsteps: [break: 'wilt.cu:4', run, expect: {{output: ''}}]\n"
    status, report = play(recipe, "--gdb", newest_gdb)
    warnings = {finding["id"] for finding in report["findings"] if finding["severity"] == "warning"}
    assert (status, warnings) == (0, {"breakpoint-never-resolved", "error-not-expected"})
    assert play(f"strict: true\n{recipe}", "--gdb", newest_gdb)[0] == 1
    expected = recipe.replace("wilt", "wild").replace("run,", "run, delete: all, continue,")
    assert play(f"strict: true\n{expected}".replace("output: ''", "line: 4"), "--gdb", newest_gdb)[0] == 0


def test_a_failed_call_fails_a_strict_recipe_that_does_not_expect_it(newest_gdb, play):
    recipe = f"strict: true\ntarget: {{program: {cuda_program('failed_calls')}}}\nsteps:\n- run\n"
    assert play(recipe, "--gdb", newest_gdb)[0] == 1
    assert play(f"{recipe}- expect: {{finding: cuda-call-failed}}\n", "--gdb", newest_gdb)[0] == 0


def test_a_launchers_child_that_faults_fails_the_recipe(newest_gdb, play):
    target = {"program": "/bin/bash", "args": ["-c", f"{cuda_program('wild')}; true"]}
    status, report = play(
        json.dumps({"target": target, "steps": ["run", {"expect": {"exception": "none"}}]}), "--gdb", newest_gdb
    )
    assert (status, report["findings"][0]["lanes"]) == (1, [9])


def test_too_many_values_are_not_blamed_on_aliases(play):
    status, said = play(DEMO + "steps:\n" + "- run\n" * 100_001)
    assert status == 2 and "more than 100,000 values" in said
