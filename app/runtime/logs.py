"""Structured logs that cannot hold a user id.

An exception's text can quote anything that a query or a dictionary was given, so logs keep its
type and its frames and leave the text out, unless we wrote it ourselves.
"""

import errno
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO, cast

import structlog
from sqlalchemy.exc import DBAPIError, OperationalError
from structlog.typing import EventDict, Processor, WrappedLogger

from app.errors import UnavailableError, UnlearndError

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

READ_ONLY = "25006"
UNTRANSLATABLE = "22P05"
_FREE_SPACE = "Free some space, or enlarge the disk."
# By PostgreSQL's SQLSTATE, SQLite's error name, or errno's.
_CAUSES = {
    "ENOSPC": f"The disk is full: No space left on device. {_FREE_SPACE}",
    "EDQUOT": "The disk is full: its quota is used up. Free some space, or raise the quota.",
    "53100": f"The disk is full on the PostgreSQL server. {_FREE_SPACE}",
    "SQLITE_FULL": f"The disk is full, under the database or its temporary files. {_FREE_SPACE}",
    # SQLite does not say which, when it cannot grow its shared memory or a quota is met.
    **dict.fromkeys(
        ("SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_FSYNC"),
        f"The disk is full or failing: SQLite could not write to it. {_FREE_SPACE}",
    ),
    "SQLITE_BUSY": "Another program holds the SQLite database's lock. End its transaction.",
    READ_ONLY: "The database is read-only, as during a failover. Try again when it has a primary.",
    UNTRANSLATABLE: (
        "An id or a title has a character that the database's encoding lacks. Move the deployment"
        " to a database with ENCODING 'UTF8'."
    ),
}


def error_code(error: BaseException) -> str:
    """The database's or the system's name for what went wrong, or nothing."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, OSError):
        return errno.errorcode.get(cause.errno or 0, "")
    # libpq has no code for finding no primary.
    if isinstance(error, OperationalError) and "session is read-only" in str(cause):
        return READ_ONLY
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")


def known_cause(error: BaseException) -> str | None:
    """What an operator must mend, if the fault lies around the service and not in it."""
    return _CAUSES.get(error_code(error))


@contextmanager
def naming_known_causes() -> Iterator[None]:
    """In place of a refusal that quotes the driver, whose "disk I/O error" helps nobody."""
    try:
        yield
    except UnavailableError as error:
        if error.__context__ and (cause := known_cause(error.__context__)):
            raise UnavailableError(cause) from None
        raise


def describe_error(error: BaseException) -> str:
    if isinstance(error, UnlearndError):
        return str(error)
    if isinstance(error, DBAPIError):
        unknown = f"The database failed: {type(error.orig).__name__} {error_code(error)}".strip()
        return known_cause(error) or unknown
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
    stream = cast(TextIO, _LossyStream(sys.stderr))
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for library in CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)


class _LossyStream:
    """A log on a full disk loses lines. Raising would fail requests, and end background threads."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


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
