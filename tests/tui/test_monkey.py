"""A short run of scripts/monkey."""

import pytest

from tests.monkey import Monkey, screens


@pytest.mark.parametrize("name", screens())
def test_random_input_finds_no_bug(name, tmp_path):
    monkey = Monkey(screens()[name], seed=7, folder=tmp_path)
    monkey.play(300)
    assert len(monkey.sent) >= 300
