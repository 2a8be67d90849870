"""A store in an S3-compatible bucket. Endpoint and credentials come from the usual AWS settings."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.utils import parse_timestamp

from app.artifacts.mapped import Reopen
from app.artifacts.scratch import copy_in
from app.errors import ConflictError, UnavailableError

# Jobs retry with their own backoff, so a dead store must fail fast here.
_CLIENT = Config(
    connect_timeout=3, read_timeout=20, retries={"mode": "standard", "total_max_attempts": 2}
)
# While another write of the same key is under way, S3 cannot yet say who has won.
CONFLICT_PAUSES = (0.05, 0.2, 0.8)
# boto3 keeps ten connections.
REQUESTS_AT_ONCE = 8

# How servers refuse the checksums that boto3 adds by default.
_CHECKSUM_WORDS = ("checksum", "sha256mismatch", "aws-chunked", "trailer", "missingcontentlength")
_CHECKSUM_ADVICE = (
    " If this server does not know boto3's checksums, set AWS_REQUEST_CHECKSUM_CALCULATION and"
    " AWS_RESPONSE_CHECKSUM_VALIDATION to when_required."
)

# Parsing each file's time is most of a listing's cost, and the next listing has the same times.
_parse_time = lru_cache(maxsize=2**14)(parse_timestamp)


class S3Store:
    reads_at_once = REQUESTS_AT_ONCE

    def __init__(self, bucket: str, prefix: str, *, deletes: bool, scratch: Path | None) -> None:
        self._client = _client()
        self._bucket = bucket
        self._prefix = prefix
        self._deletes = deletes
        self._scratch = scratch
        self._refuse_versioning()

    def _refuse_versioning(self) -> None:
        if not self._deletes:
            return
        with self._explained():
            # "Suspended" counts too: the versions made before are still there.
            status = self._client.get_bucket_versioning(Bucket=self._bucket).get("Status")
        if status:
            raise ConflictError(
                f"The bucket {self._bucket} has had versioning ({status}), so deleted model files"
                " could stay in it. Use a bucket that never had it."
            )

    def create(self, name: str, content: bytes) -> None:
        with self._explained():
            for pause in (*CONFLICT_PAUSES, None):
                try:
                    self._client.put_object(**self._at(name), Body=content, IfNoneMatch="*")
                    return
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        raise FileExistsError(name) from None
                    if _code(error) != "ConditionalRequestConflict" or pause is None:
                        raise
                    time.sleep(pause)

    @contextmanager
    def creating(self) -> Iterator[Callable[[str, bytes], None]]:
        uploads: deque[Future[None]] = deque()
        turn = Lock()

        def create(name: str, content: bytes) -> None:
            with turn:
                if len(uploads) == REQUESTS_AT_ONCE:
                    uploads.popleft().result()
                uploads.append(threads.submit(self.create, name, content))

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            yield create
        for upload in uploads:
            upload.result()

    def reopener(self, name: str, content: bytes) -> Reopen:
        """From a copy: a request for each look would cost far more than the look."""
        return copy_in(self._scratch, content) if self._scratch else lambda: content

    def read(self, name: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(self._client.get_object(**self._at(name))["Body"].read())
            except self._client.exceptions.NoSuchKey:
                return None

    def names(self) -> list[str]:
        # Every clean-up starts here, and versioning may have been turned on since we started.
        self._refuse_versioning()
        with self._explained():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix
            )
            keys = [found["Key"] for page in pages for found in page.get("Contents", [])]
        return [key.removeprefix(self._prefix) for key in keys]

    def delete(self, name: str) -> None:
        with self._explained():
            self._client.delete_object(**self._at(name))

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            about_checksums = any(word in str(error).lower() for word in _CHECKSUM_WORDS)
            advice = _CHECKSUM_ADVICE if about_checksums else ""
            raise UnavailableError(f"The bucket {self._bucket} failed: {error}{advice}") from error


def _client() -> Any:
    session = botocore.session.get_session()
    parsers = session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=_parse_time)
    return boto3.session.Session(botocore_session=session).client("s3", config=_CLIENT)


def _code(error: ClientError) -> str:
    return str(error.response["Error"]["Code"])
