"""Celery's configuration, shared by those who send and the workers who receive."""

import os
from typing import Any
from urllib.parse import parse_qs, urlsplit

from celery import Celery

from app.config.settings import Settings


def make_celery(settings: Settings) -> Celery:
    # They are meant for another program, and Celery would let them override what is set here.
    for name in list(os.environ):
        if name.startswith("CELERY_"):
            os.environ.pop(name, None)
    celery = Celery("unlearnd", set_as_current=False, fixups=[])
    celery.conf.update(
        _embedded(settings) if settings.embedded else _redis(settings),
        # Jobs live in the database, so a message may be lost or doubled: no late acknowledgement,
        # no result backend, and no waiting for a broker that is down.
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return celery


def _embedded(settings: Settings) -> dict[str, Any]:
    folder = settings.home.resolve() / "queue"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "app.dispatch.folder_transport:Transport",
        "broker_transport_options": {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            "control_folder": str(folder / "control"),
            "polling_interval": 0.01,
        },
    }


def _redis(settings: Settings) -> dict[str, Any]:
    return {
        "broker_url": _verifying(str(settings.broker_url)),
        "broker_transport_options": {
            "global_keyprefix": "unlearnd:",
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "max_retries": 0,
        },
    }


def _verifying(url: str) -> str:
    """Left to itself, kombu accepts any certificate."""
    parts = urlsplit(url)
    if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
        return url
    return parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&")).geturl()
