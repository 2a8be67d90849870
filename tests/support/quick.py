"""`pytest --quick` runs the tests that need nothing but their own process."""

import pytest

# Set by conftest.py.
only_quick_tests = False


def skip_if_quick():
    """Call before starting a process, or using PostgreSQL or real data."""
    if only_quick_tests:
        pytest.skip("not a quick test")
