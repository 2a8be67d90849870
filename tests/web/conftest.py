"""A module's tests share one browser and one server, so each works on users of its own."""

from contextlib import ExitStack

import pytest

from tests.support.browser import (
    PATIENCE_MS,
    chromium,
    listening_lab,
    train_with_awkward_names,
)


# No wider than a module: while Playwright runs, nothing else may start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with listening_lab(home, max_attempts=1, retry_failed_seconds=3600) as lab:
        train_with_awkward_names(lab)
        yield lab


@pytest.fixture
def served(shared_lab):
    """Trained, with a worker on duty and no work left from another test."""
    shared_lab.settle()
    shared_lab.worker.renew_leases()
    return shared_lab


@pytest.fixture
def new_page(browser):
    """Opens a tab on a lab. An uncaught exception, an alert or a missing file fails the test."""
    complaints = []

    def heard(said):
        failed_call = "Failed to load" in said.text and "/static/" not in said.location["url"]
        if said.type == "error" and not failed_call:
            complaints.append(said.text)

    def open_page(lab, **options):
        url = lab.deployment.settings.public_url
        context = contexts.enter_context(browser.new_context(base_url=url, **options))
        context.set_default_timeout(PATIENCE_MS)
        # Playwright's clock hides how a page was navigated to, which the privacy page asks.
        context.add_init_script("window.entries = performance.getEntriesByType.bind(performance)")
        context.clock.install()
        context.add_init_script("performance.getEntriesByType = window.entries")
        page = context.new_page()
        page.on("console", heard)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda alert: (complaints.append(alert.message), alert.dismiss()))
        contexts.callback(page.unroute_all, behavior="ignoreErrors")
        return page

    with ExitStack() as contexts:
        yield open_page
    assert complaints == []


@pytest.fixture
def page(new_page, served):
    return new_page(served)
