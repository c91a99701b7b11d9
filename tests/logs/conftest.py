import json

import pytest

from cudaview.cli.main import main


@pytest.fixture
def explain(capsys):
    def run(*paths):
        status = main(["explain", "--json", *map(str, paths)])
        return status, json.loads(capsys.readouterr().out)["findings"]

    return run


@pytest.fixture
def report_of(capsys, tmp_path):
    """Explains some texts as files, and gives the JSON with the exit status in it."""

    def run(*texts, **named):
        files = {f"{number}.log": text for number, text in enumerate(texts)} | named
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        status = main(["explain", "--json", *(str(tmp_path / name) for name in files)])
        return json.loads(capsys.readouterr().out) | {"status": status}

    return run
