"""Deployments that are made once and copied for each test, which is faster than making them."""

import shutil
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.data import synthetic_pairs
from tests.support.lab import Lab
from tests.support.servers import postgres_database

# A copy must not be due for the refresh of a minute-old sub-model, or be aged in any other way.
MAX_AGE_SECONDS = 20


class _Template(NamedTuple):
    home: Path
    database_url: str | None
    made_at: float
    resources: ExitStack


class Templates:
    def __init__(self, tmp_path_factory):
        self._folders = tmp_path_factory
        self._made = {}

    @contextmanager
    def copy(self, database, home, trained):
        """An empty Lab or, if `trained`, one with `synthetic_pairs()` in three shards."""
        template = self._fresh(database, trained)
        shutil.copytree(template.home, home, dirs_exist_ok=True)
        with ExitStack() as services:
            url = template.database_url
            url = url and services.enter_context(postgres_database(copy_of=url))
            yield services.enter_context(Lab(home, database_url=url))

    def close(self):
        for template in self._made.values():
            template.resources.close()

    def _fresh(self, database, trained):
        known = self._made.get((database, trained))
        if known and (not trained or time.monotonic() < known.made_at + MAX_AGE_SECONDS):
            return known
        self._made[database, trained] = self._make(database, trained)
        if known:
            known.resources.close()
        return self._made[database, trained]

    def _make(self, database, trained):
        home = self._folders.mktemp("template") / "home"
        with ExitStack() as resources:
            url = resources.enter_context(postgres_database()) if database == "postgresql" else None
            with Lab(home, database_url=url) as lab:
                if trained:
                    lab.add(synthetic_pairs())
                    lab.train(shards=3)
            return _Template(home, url, time.monotonic(), resources.pop_all())
