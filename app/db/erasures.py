"""The statuses of an erasure that has not completed."""

UNDER_WAY = ("pending", "in_progress")
UNFINISHED = (*UNDER_WAY, "failed")
