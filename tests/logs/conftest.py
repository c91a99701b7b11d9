import json

import pytest

from cudaview.cli.main import main


@pytest.fixture
def explain(capsys):
    def run(*paths):
        status = main(["explain", "--json", *map(str, paths)])
        return status, json.loads(capsys.readouterr().out)["findings"]

    return run
