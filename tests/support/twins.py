"""Dated events in a hash partition, and the fresh deployment that they are compared with."""

from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

from tests.support.backups import back_up
from tests.support.data import synthetic_pairs
from tests.support.lab import Lab

DAY = 86_400
START = 1_700_000_000
RECIPE = {"shards": 3, "partition": "hash"}
# (user, item, timestamp) over 100 days.
EVENTS = tuple(
    (*pair, START + crc32(str(pair).encode()) % (100 * DAY)) for pair in synthetic_pairs()
)


def send(lab, events):
    fields = ("user_id", "item_id", "timestamp")
    body = [dict(zip(fields, event, strict=True)) for event in events]
    return lab.post("/v1/interactions", interactions=body)


def without(events, *users):
    return [event for event in events if event[0] not in users]


def renamed(events, **accounts):
    """`user_1="user-2"` gives user-1's events to user-2."""
    return [(accounts.get(user.replace("-", "_"), user), *rest) for user, *rest in events]


def fresh_digest(events):
    """Of a deployment that was only ever given these."""
    return _fresh_digest(frozenset(events))


@cache
def _fresh_digest(events):
    with TemporaryDirectory() as home, Lab(Path(home)) as twin:
        send(twin, events)
        return twin.train(**RECIPE)["digest"]


def digest(lab):
    return lab.get("/v1/model")["digest"]


@contextmanager
def restorable(lab, folder):
    """Backs the database up now. Gives a function that opens that backup in the lab's place."""
    with ExitStack() as resources:
        lab.replica.stop()
        url = back_up(lab, folder, resources)
        lab.replica.sync()

        def restore():
            lab.replica.stop()
            return resources.enter_context(Lab(lab.deployment.settings.home, database_url=url))

        yield restore
