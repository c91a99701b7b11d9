"""The table of actions, and the turns that commands take."""

import asyncio
import contextlib
import re
from collections import Counter

import pytest

from cudaview.errors import CommandError
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.trace.records import FORMAT, VERSION, Header
from cudaview.trace.timeline import Timeline
from cudaview.tui import theme
from cudaview.tui.actions import DEBUGGER_KEYS, LOG_KEYS, REPLAY_KEYS
from cudaview.tui.app import CudaviewApp
from cudaview.tui.appearance import Appearance
from cudaview.tui.key_queue import Background, KeyQueue
from cudaview.tui.replay import ReplayScreen

KEYMAPS = (DEBUGGER_KEYS, REPLAY_KEYS, LOG_KEYS)
ACTIONS = {action for keymap in KEYMAPS for action in keymap.actions}


def test_each_action_has_its_own_id_and_one_way_to_run():
    assert len({action.id for action in ACTIONS}) == len(ACTIONS)
    for action in ACTIONS:
        assert re.fullmatch("[a-z]+(-[a-z]+)*", action.id)
        assert (action.at_once is None) != (action.queued is None), action.id


def test_only_the_debugger_has_turns_to_wait_for():
    assert not any(action.queued for keymap in (REPLAY_KEYS, LOG_KEYS) for action in keymap.actions)


@pytest.mark.parametrize("keymap", KEYMAPS)
def test_no_key_means_two_things_on_one_screen(keymap):
    uses = Counter(key for action in keymap.actions for key in action.keys)
    assert [key for key, count in uses.items() if count > 1] == []


@pytest.mark.parametrize(
    ("snapshot", "offered"),
    [
        (Snapshot(Phase.IDLE), "run break watch console open help quit"),
        (Snapshot(Phase.RUNNING), "interrupt break watch console help quit"),
        (Snapshot(Phase.STOPPED), "continue next step finish break go to watch console help quit"),
        (Snapshot(Phase.STOPPED, is_dump=True), "go to watch console help quit"),
    ],
)
def test_the_footer_offers_what_can_be_done(snapshot, offered):
    assert " ".join(action.footer for action in DEBUGGER_KEYS.actions if action.is_offered(snapshot)) == offered


def any_screen():
    return ReplayScreen(Appearance(theme.load("dark")), Timeline(Header(FORMAT, VERSION)))


async def test_commands_keep_their_order_and_waiting_focus_moves_merge():
    screen, done = any_screen(), []

    def command(name):
        async def work():
            await asyncio.sleep(0)
            done.append(name)
            if name == "refused":
                raise CommandError("Not now.")

        return work

    async with CudaviewApp(screen).run_test() as pilot:
        queue = KeyQueue(screen, catch_up=command("caught up"), around=contextlib.nullcontext)
        queue.add(command("refused"))
        queue.add_focus_move(command("warp 1"))
        queue.add_focus_move(command("warp 2"))
        queue.add(command("step"))
        queue.add_focus_move(command("warp 3"))
        await pilot.app.workers.wait_for_complete()
        assert done == ["refused", "warp 2", "step", "warp 3"]
        assert screen.message == [("Not now.", "warning")]


async def test_a_new_job_replaces_the_old_and_can_be_cancelled():
    screen, started, ended = any_screen(), asyncio.Queue(), asyncio.Queue()

    async def endless(name):
        try:
            started.put_nowait(name)
            await asyncio.Event().wait()
        finally:
            ended.put_nowait(name)

    async with CudaviewApp(screen).run_test():
        job = Background(screen)
        job.start(lambda: endless("old"))
        await started.get()
        job.start(lambda: endless("new"))
        assert (await ended.get(), await started.get(), job.is_running) == ("old", "new", True)
        job.cancel()
        assert (await ended.get(), job.is_running) == ("new", False)
