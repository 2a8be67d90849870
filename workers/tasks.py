"""The Celery app of a worker process."""

import threading
from collections.abc import Callable

import structlog
from celery import Task

from app.config.settings import Settings
from app.db.jobs import QUEUES, Queue
from app.dispatch.celery_app import make_celery
from app.dispatch.dispatcher import WAKE_TASK

log = structlog.get_logger()


def start_consumer(settings: Settings, wake_queue: Callable[[Queue], None]) -> threading.Thread:
    celery = make_celery(settings)

    @celery.task(name=WAKE_TASK, bind=True, shared=False)
    def wake(task: Task, job_id: int) -> None:
        """Returns at once. The worker takes the queue's oldest job, usually this one."""
        queue = task.request.delivery_info["routing_key"]
        wake_queue(queue)
        log.debug("woken", job=job_id, queue=queue)

    def consume() -> None:
        celery.set_current()
        # Celery's worker without its command line, which prints text and takes the signals.
        # The solo pool never forks, which is unsafe once torch has started threads.
        celery.WorkController(
            pool="solo",
            concurrency=1,
            queues=list(QUEUES),
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    consumer = threading.Thread(target=consume, name="consume", daemon=True)
    consumer.start()
    return consumer
