"""What the log says when the broker fails."""

from app.errors import UnavailableError


class BrokerError(UnavailableError):
    def __init__(self, cause: Exception) -> None:
        # A message holds a job's number and nothing else, so the cause's text is safe to log.
        super().__init__(
            f"Cannot use the broker, so workers find jobs in the database meanwhile: {cause}"
        )
