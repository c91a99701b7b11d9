"""Waits and verdicts, in tables, on states that are written by hand."""

import pytest

from cudaview.analysis.diagnosis import diagnose
from cudaview.analysis.hangs.loops import RetryLoops
from cudaview.analysis.hangs.spin import compared
from cudaview.binary.sass.cfg import Cfg
from cudaview.model.findings import Severity
from cudaview.model.state import Threads, Windows
from cudaview.model.waits import ExternalReleaser, MbarrierWord, WaitKind
from tests.rig.made_state import NOT_CAPTURED, MadeState, MadeWarp, pc

FLAG = 0x7F39_0000_0000
AT_FLAG = {"R2": FLAG, "R3": FLAG >> 32, "R0": 0, "P1": 0}
LOAD, IS_ZERO = "LDG.E.STRONG.SYS R0, [R2.64]", "ISETP.EQ.AND P1, PT, R0, RZ, PT"


def diagnosed(sass, *warps, **options):
    return diagnose(MadeState(list(sass), list(warps), **options))


def alarms(diagnosis):
    return [finding.id for finding in diagnosis.hangs if finding.severity is not Severity.NOTE]


def beside_a_barrier(*ending, waiter=2, poller=None, **options):
    """Warp 0 is at the barrier on line 2. Warp 1 polls on lines 5 to 7, and then comes to `ending`."""
    sass = ["@P0 BRA @5", "BAR.SYNC 0x0", "MOV R9, 0x1", "EXIT", LOAD, IS_ZERO, "@P1 BRA @5", *ending]
    return diagnosed(sass, MadeWarp(waiter, blocked=True), poller or MadeWarp(5, AT_FLAG), **options)


@pytest.mark.parametrize("waiter", [2, 3, 4], ids=["on", "past", "further"])
@pytest.mark.parametrize(
    ("ending", "returns", "verdicts"),
    [
        pytest.param("EXIT", (), ["divergent-barrier"], id="no way to the barrier"),
        pytest.param("BRA @2", (), [], id="a way to it"),
        pytest.param("BRX R8", (), [], id="an indirect jump may lead to it"),
        pytest.param("CALL.ABS.NOINC 0x0", (), [], id="a callee may hold one"),
        pytest.param("RET.ABS.NODEC R20 0x0", None, [], id="callers that were not read may lead to it"),
    ],
)
def test_a_barrier_gets_a_verdict_only_if_the_others_cannot_come(waiter, ending, returns, verdicts):
    assert alarms(beside_a_barrier(ending, waiter=waiter, poller=MadeWarp(5, AT_FLAG, returns=returns))) == verdicts


@pytest.mark.parametrize(("flag", "verdicts"), [(0, ["divergent-barrier"]), (1, [])])
def test_a_poll_whose_flag_is_set_is_about_to_end(flag, verdicts):
    assert alarms(beside_a_barrier("EXIT", contents={FLAG: flag.to_bytes(4, "little")})) == verdicts


def test_threads_that_will_exit_release_a_barrier():
    sass = ["@P0 BRA @4", "BAR.SYNC 0x0", "EXIT", "STG.E [R2.64], R0", "@P1 BRA @4", "EXIT"]
    diagnosis = diagnosed(sass, MadeWarp(2), MadeWarp(4))
    assert diagnosis.hangs == ()
    assert [(role.warps, role.wait and role.wait.kind, role.stuck) for role in diagnosis.waits] == [
        ((0,), WaitKind.BARRIER, False),
        ((1,), None, False),
    ]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        pytest.param([LOAD], WaitKind.POLL, id="a flag"),
        pytest.param([LOAD, "NANOSLEEP 0x20", "IADD3 R7, R7, 0x1, RZ"], WaitKind.POLL, id="it sleeps and counts"),
        pytest.param(["ATOMG.E.ADD.STRONG.GPU PT, R0, [R2.64], RZ"], WaitKind.POLL, id="an atomic that adds nothing"),
        pytest.param(["ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], R4, R5"], WaitKind.LOCK, id="a lock"),
        pytest.param([LOAD, "STG.E [R4.64], R0"], None, id="it stores"),
        pytest.param([LOAD, "CALL.ABS.NOINC 0x0"], None, id="it calls"),
        pytest.param(["ATOMG.E.ADD.STRONG.GPU PT, R0, [R2.64], R5"], None, id="it takes tickets"),
        pytest.param([LOAD, "IADD3 R2, R2, 0x4, RZ"], None, id="it searches an array"),
        pytest.param([LOAD, "MOV R2, R0"], None, id="it follows a list"),
        pytest.param(["MOV R4, R0", "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], R4, R5"], None, id="it updates by CAS"),
        pytest.param(["LDS R6, [R2]", "IADD3 R0, R0, -R6, RZ"], None, id="it counts down"),
        pytest.param(["LDG.E.STRONG.SYS R6, [R2.64]"], None, id="the value decides nothing"),
    ],
)
def test_which_loops_are_waits(body, kind):
    sass = [*body, IS_ZERO, "@P1 BRA @1", "EXIT"]
    loop = RetryLoops(Cfg(MadeState(sass, []).listings([pc(1)])[pc(1)])).holding(pc(1))
    assert (loop and loop.kind) == kind


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("BAR.SYNC.DEFER_BLOCKING 0x0", "barrier"),
        ("BAR.RED.OR 0x0, P1", "barrier"),
        ("BAR.SYNC 0x1, 0x40", "named-barrier"),
        ("@P3 BAR.SYNC R2, R2", "named-barrier"),
        ("UCGABAR_WAIT", "cluster-barrier"),
        ("WARPSYNC 0xffff", "warp-collective"),
        ("NANOSLEEP 0x20", "sleep"),
        ("DEPBAR.LE SB0, 0x1", "async-copy"),
        ("WARPGROUP.DEPBAR.LE gsb0, 0x1", "tensor-core"),
        ("ACQBULK", "earlier-kernel"),
        ("BAR.ARV 0x1, 0x40", None),
    ],
)
def test_each_form_of_wait(text, kind):
    diagnosis = diagnosed(["LDS R0, [R1]", text, "STS [R1], R0", "EXIT"], MadeWarp(2), MadeWarp(1))
    (group,) = [group for group in diagnosis.groups if group.place.line == 2]
    assert (group.state.value, group.waits_on and group.waits_on.value) == ("waiting" if kind else "active", kind)
    assert diagnosis.hangs == ()


def test_a_named_barrier_whose_id_and_count_share_a_register():
    (role,) = diagnosed(["@P3 BAR.SYNC R2, R2", "EXIT"], MadeWarp(1, {"R2": 96 << 16 | 14, "P3": 1})).waits
    assert (role.wait.barrier, role.wait.threads, role.stuck) == (14, 96, True)


@pytest.mark.parametrize(("skipped", "state"), [(0, "waiting"), (1, "active")])
def test_a_thread_that_was_led_round_a_barrier_does_not_wait(skipped, state):
    sass = ["@P0 BRA @3", "BAR.SYNC 0x1, 0x60", "MOV R1, R2", "EXIT"]
    diagnosis = diagnosed(sass, MadeWarp(3, {"P0": skipped}))
    assert ([group.state.value for group in diagnosis.groups], bool(diagnosis.hangs)) == ([state], not skipped)


@pytest.mark.parametrize(("blocked", "verdicts"), [(True, ["block-deadlock"]), (False, []), (NOT_CAPTURED, [])])
def test_only_the_driver_can_tell_whether_a_named_barrier_has_just_opened(blocked, verdicts):
    """Warp 1 has exited, and may have arrived first."""
    sass = ["@P0 BRA @5", "BAR.SYNC 0x1, 0x40", "MOV R1, R2", "EXIT", "BAR.ARV 0x1, 0x40", "EXIT"]
    state = MadeState(sass, [MadeWarp(3, blocked=blocked), MadeWarp(6)])
    first_warp = Threads(state.threads().cohorts[:1])
    state.threads = lambda: first_warp
    assert alarms(diagnose(state)) == verdicts


def word(expected, pending, bytes_due=0, phase=0):
    fields = -expected % 2**20 << 1 | -bytes_due % 2**21 << 21 | -pending % 2**20 << 43 | phase << 63
    return fields.to_bytes(8, "little")


def test_the_word_that_the_compiler_makes_for_32_arrivals():
    assert MbarrierWord.decoded((0x7FFF0000001FFFC0).to_bytes(8, "little")) == (32, 32, 0, 0)


def at_an_mbarrier(contents, turn=0, **options):
    sass = [
        "UBLKCP.S.G [UR8], [UR10], UR6",
        "SYNCS.ARRIVE.TRANS64.A1T0 RZ, [R4+URZ], RZ",
        "IADD3 R9, R9, 0x1, RZ",
        "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [R4+URZ], R5",
        "@!P0 BRA @4",
        "EXIT",
    ]
    warp = MadeWarp(4, {"R4": 0x400, "R5": 0, "P0": 0, "R9": turn})
    return diagnosed(sass, warp, contents={0x400: contents} if contents else {}, **options)


@pytest.mark.parametrize(
    ("contents", "verdicts", "external"),
    [
        pytest.param(word(33, 1), ["block-deadlock"], (), id="an arrival is missing"),
        pytest.param(word(33, 1, 512), ["block-deadlock"], (), id="a copy would not be enough"),
        pytest.param(word(32, 0, 512), [], (ExternalReleaser.COPY,), id="a copy is in flight"),
        pytest.param(word(32, 32, phase=1), [], (), id="its phase has just ended"),
        pytest.param(word(32, 32), [], (ExternalReleaser.COPY,), id="it may be stale"),
        pytest.param(None, [], (), id="shared memory was left out"),
    ],
)
def test_what_one_look_at_an_mbarrier_shows_and_that_two_settle_it(contents, verdicts, external):
    look = at_an_mbarrier(contents, shared=Windows(2048))
    assert (alarms(look), look.waits[0].external) == (verdicts, external)
    assert [finding.id for finding in look.hangs] == (verdicts or ["all-waiting"])
    assert alarms(compared(look, look, seconds=1)) == ["block-deadlock"]


def test_a_pipeline_that_is_at_the_same_wait_in_a_later_turn_is_not_stuck():
    before, now = (at_an_mbarrier(word(32, 0, 512), turn) for turn in (3, 9))
    assert alarms(compared(before, now, seconds=1)) == []
    assert alarms(compared(now, now, seconds=0.01)) == []


@pytest.mark.parametrize(("blocked", "verdicts"), [(True, ["block-deadlock"]), (False, [])])
def test_a_whole_warp_on_the_next_barriers_warpsync_can_be_held_only_by_the_one_behind(blocked, verdicts):
    sass = [
        "@P0 BRA @3",
        "BAR.SYNC 0x9, 0x60",
        "ISETP.EQ.AND P0, PT, R0, RZ, PT",
        "WARPSYNC 0xffffffff",
        "BAR.SYNC 0x0",
    ]
    warps = MadeWarp(4, blocked=blocked), MadeWarp(6, blocked=True)
    assert alarms(diagnosed([*sass, "MOV R9, 0x1", "EXIT"], *warps)) == verdicts
