"""Structured logs that cannot hold a user id.

An exception's text can quote anything that a query or a dictionary was given, so logs keep its
type and its frames and leave the text out, unless we wrote it ourselves.
"""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from sqlalchemy.exc import DBAPIError
from structlog.typing import EventDict, Processor, WrappedLogger

from app.errors import UnlearndError

CHATTY_LIBRARIES = (
    "alembic",
    "botocore",
    "boto3",
    "urllib3",
    "httpx",
    "httpcore",
    "celery",
    "kombu",
)


def describe_error(error: BaseException) -> str:
    if isinstance(error, UnlearndError):
        return str(error)
    if isinstance(error, DBAPIError):
        code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", "")
        return f"The database failed: {type(error.orig).__name__} {code}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{type(error).__name__}: {error.strerror}"
    return type(error).__name__


def configure_logging(level: str) -> None:
    """JSON lines on standard error, or plain lines when that is a terminal."""
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _without_exception_text,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer()
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for library in CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)


def _without_exception_text(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    raised = event.pop("exc_info", None)
    error = sys.exception() if raised is True else raised[1] if type(raised) is tuple else raised
    if isinstance(error, BaseException):
        event["error"] = describe_error(error)
        if not isinstance(error, UnlearndError):
            event["frames"] = [
                f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
    return event
