"""Every fact has words, and advice fits the face that shows it."""

import importlib
import pkgutil

import pytest

from cudaview.errors import CommandError
from cudaview.model import facts
from cudaview.model.claims import Advice, Exhibit, Fact
from cudaview.model.facts.common import RunProgram
from cudaview.report import wording
from cudaview.report.words import Face, error_text


@pytest.mark.parametrize("subject", [module.name for module in pkgutil.iter_modules(facts.__path__)])
def test_every_kind_has_words(subject):
    module = importlib.import_module(f"{facts.__name__}.{subject}")
    kinds = [kind for kind in vars(module).values() if getattr(kind, "__module__", "") == module.__name__]
    worded = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Fact | Exhibit | Advice)]
    assert worded and all(callable(wording.writer(kind)) for kind in worded)


def test_each_face_words_advice_in_its_own_terms():
    error = CommandError("The program is not running.", RunProgram())
    assert [error_text(error, face).removeprefix(str(error)) for face in Face] == [
        " Start it with r.",
        " Start it with `run`.",
        "",
    ]
