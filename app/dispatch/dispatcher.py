"""Telling workers that jobs are ready, without ever waiting for the broker."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from app.config.settings import Settings
from app.dispatch.trouble import BrokerError
from app.runtime.periodic import Periodic

# Workers also find jobs by themselves, so a backlog of messages is worth nothing.
MAX_BACKLOG = 200
WAKE_TASK = "unlearnd.wake"


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._backlog: deque[tuple[int, str]] = deque(maxlen=MAX_BACKLOG)
        self._connection: Any = None
        self._sender = Periodic("dispatch", self._send_backlog, seconds=60)
        self._sender.start()

    def send(self, tickets: Iterable[tuple[int, str]]) -> None:
        """Call after the jobs' transaction has committed, with their ids and queues."""
        self._backlog.extend(tickets)
        if self._backlog:
            self._sender.wake()

    def prepare(self) -> None:
        """Import what a message needs. It does not connect, and `send` reports any trouble."""
        with suppress(Exception):
            celery = self._celery
            _ = celery.amqp, celery.backend, celery.connection_for_write().transport

    def close(self) -> None:
        self._sender.stop(timeout=1)

    @cached_property
    def _celery(self) -> Any:
        # Most commands never send a job, and Celery is slow to import.
        from app.dispatch.celery_app import make_celery

        return make_celery(self._settings)

    def _send_backlog(self) -> None:
        while self._backlog:
            self._send_one(*self._backlog.popleft())

    def _send_one(self, job: int, queue: str) -> None:
        # Not from Celery's pool, which would keep a connection to a Redis that was demoted.
        self._connection = self._connection or self._celery.connection_for_write()
        try:
            self._celery.send_task(
                WAKE_TASK, args=[job], queue=queue, routing_key=queue, connection=self._connection
            )
        except Exception as error:
            failed, self._connection = self._connection, None
            with suppress(Exception):
                failed.release()
            raise BrokerError(error) from None
