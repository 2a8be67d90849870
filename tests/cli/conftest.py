import json
import logging
import sys
from typing import NamedTuple

import pytest
import structlog

from app.cli.main import main
from tests.support.stack import ADMIN_KEY


class Output(NamedTuple):
    out: str
    err: str


class Commands:
    """Runs `unlearnd` in this process, through the entry point that turns errors into exits."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch = monkeypatch
        self._capsys = capsys

    def run(self, *arguments, expect=0):
        self._monkeypatch.setattr(sys, "argv", ["unlearnd", *map(str, arguments)])
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        output = Output(*self._capsys.readouterr())
        assert ended.value.code == expect, output
        return output

    def json(self, *arguments, expect=0):
        return json.loads(self.run(*arguments, "--json", expect=expect).out)

    def error(self, *arguments):
        output = self.run(*arguments, expect=2)
        assert output.out == ""
        return output.err


@pytest.fixture
def unlearnd(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UNLEARND_ADMIN_KEY", ADMIN_KEY)
    # A command binds logging to this test's captured stream, which is closed after it.
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    configured = structlog.get_config()
    yield Commands(monkeypatch, capsys)
    structlog.configure(**configured)


@pytest.fixture
def shop(templates, tmp_path):
    """The deployment in the commands' home: `synthetic_pairs()` in three shards."""
    with templates.copy("sqlite", tmp_path / "home", trained=True) as lab:
        yield lab
