"""Advice fits where it is shown: only the screen speaks of keys and panes."""

import re

import pytest

from cudaview import catalogue
from cudaview.errors import CommandError
from cudaview.guard import commands
from cudaview.model.facts import capture, debuggers, environment, system
from cudaview.model.facts.remedies import WatchAtEachStop
from cudaview.model.gpu import Dim3, Focus
from cudaview.model.snapshot import Snapshot
from cudaview.recipes.verbs import VERBS
from cudaview.report.wording import instruction, sentence
from cudaview.report.words import Face, error_text, worded

OF_THE_SCREEN = re.compile(
    r"(?i:\bpress\b|\bpanes?\b|\bctrl-|in the console)|\bOutput\b"
    r"|\b(?:with|or|and) [b-zB-Z][ ,.]|(?:^|\. )[B-Z] [a-z]|\([a-zA-Z]\)"  # a letter that stands alone
)
OFF_SCREEN = (Face.RECIPE, Face.REPORT)
ON_THE_GPU = Snapshot(focus=Focus(0, 0, 0, 0, 0, Dim3(0), Dim3(0)), is_dump=True)
REFUSALS = (*commands._ALWAYS, *commands._IN_A_DUMP, *commands._ON_THE_GPU)


@pytest.mark.parametrize(
    "text", ["Press R.", "Correct it with B, here.", "Look. L stops there.", "Watch it (w)", "Look in Output."]
)
def test_the_pattern_finds_keys(text):
    assert OF_THE_SCREEN.search(text)


@pytest.mark.parametrize("face", OFF_SCREEN)
def test_no_entry_names_a_key_off_the_screen(face):
    for id in catalogue.entries():
        words = worded(catalogue.known(id), face)
        for text in (words.summary, *words.body, words.fix):
            assert not OF_THE_SCREEN.search(text), (id, text)


def test_an_entry_with_an_action_names_its_key_on_the_screen():
    for entry in catalogue.entries().values():
        fix = worded(catalogue.known(entry.id), Face.SCREEN).fix
        assert fix and bool(OF_THE_SCREEN.search(fix)) == bool(entry.action), entry.id


def test_each_case_of_a_fact_or_of_advice_has_words_of_its_own():
    facts = [
        *map(capture.NoDumpBecause, capture.Absence),
        *map(system.Obstructed, system.Obstacle),
        *(system.UnusableFolder("/a", problem) for problem in system.FolderProblem),
        *(environment.BadVariable("A", problem, "b") for problem in environment.VariableProblem),
        *(debuggers.Unsupported(demand, (1, 2)) for demand in debuggers.Demand),
    ]
    advice = [*map(capture.CaptureAgain, capture.NextTry), *(system.RunCommand(why, "ls") for why in system.Purpose)]
    texts = [*map(sentence, facts), *(instruction(piece, Face.REPORT) for piece in advice)]
    assert len(set(texts)) == len(texts) and not any(map(OF_THE_SCREEN.search, texts))


def test_a_recipe_is_given_verbs_that_exist():
    for advice in (*catalogue.ACTIONS.values(), WatchAtEachStop()):
        assert set(re.findall(r"`(\w+)", instruction(advice, Face.RECIPE))) <= {*VERBS, "if"}


@pytest.mark.parametrize("command", [refusal.commands.split()[0].replace("*", "") for refusal in REFUSALS])
def test_no_refusal_names_a_key_off_the_screen(command):
    with pytest.raises(CommandError) as refused:
        commands.vetted(command, ON_THE_GPU)
    for face in OFF_SCREEN:
        assert not OF_THE_SCREEN.search(error_text(refused.value, face))
    assert ("Press w" in error_text(refused.value, Face.SCREEN)) == (command == "watch")
