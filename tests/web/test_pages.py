"""Both pages in a real Chromium."""

import csv
import io
import json

import pytest
from playwright.sync_api import expect

from app.services.proof.signatures import PublicKey, Signed, check
from app.services.work.worker import HANDLERS
from tests.support.browser import (
    PATIENCE_MS,
    assert_usable,
    chromium,
    downloaded,
    listening_lab,
    running_by_itself,
)
from tests.support.data import synthetic_pairs
from tests.support.stack import ADMIN_KEY

SCRIPT = "<script>alert(1)</script>"
IMAGE = "<img src=x onerror=alert(2)>" + "long" * 30
FORMULA = "=1+1"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def served(tmp_path):
    with listening_lab(tmp_path, max_attempts=1, retry_failed_seconds=3600) as lab:
        yield lab


@pytest.fixture
def complaints():
    """Console errors, uncaught exceptions and alerts. A test removes those that it expects."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, served, complaints):
    with browser.new_context(base_url=served.deployment.settings.public_url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda alert: (complaints.append(alert.message), alert.dismiss()))
        yield page


def train_with_awkward_names(lab):
    own = [FORMULA, *(f"item-{n}" for n in range(10))]
    lab.add([*synthetic_pairs(), *((SCRIPT, item) for item in own)])
    titles = [{"item_id": f"item-{n}", "title": f"{IMAGE} {n}"} for n in range(1, 40)]
    lab.post("/v1/items", items=[*titles, {"item_id": "item-0", "title": FORMULA + SCRIPT}])
    lab.train(shards=3)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def agree_by_keyboard(page):
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def sign_in(page, key=ADMIN_KEY):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def checked_receipt(lab, text):
    return check(Signed(**json.loads(text)), PublicKey(**lab.get("/v1/receipts/key")))


def forgive(complaints, status):
    [complaint] = complaints
    assert str(status) in complaint
    complaints.clear()


def test_a_person_sees_downloads_and_removes_their_data_by_keyboard(served, page):
    train_with_awkward_names(served)
    requests = []
    page.on("request", lambda request: requests.append(request))
    link = served.post("/v1/privacy-links", user_id=SCRIPT)["url"]
    page.goto(link)
    expect(page.locator("#held-note")).to_contain_text("11 items")
    expect(page.locator("#held-note")).to_contain_text(SCRIPT)
    expect(page.locator("#recommended li").first).to_contain_text(IMAGE)
    assert_usable(page)
    button(page, "Show more").press("Enter")
    expect(page.locator("#held li")).to_have_count(11)
    page.get_by_label("Find an item").fill("SCRIPT")
    expect(page.locator("#held bdi")).to_have_text([FORMULA + SCRIPT])
    page.get_by_label("Find an item").clear()

    sheet = downloaded(page, button(page, "Download as a spreadsheet"))
    first, second, *_ = csv.DictReader(io.StringIO(sheet))
    assert (first["user_id"], first["item_id"]) == (SCRIPT, f"'{FORMULA}")
    assert second["title"] == f"'{FORMULA}{SCRIPT}"
    assert len(json.loads(downloaded(page, button(page, "Download as JSON")))["interactions"]) == 11

    button(page, "Remove everything").press("Enter")
    button(page, "Cancel").press("Enter")
    button(page, f"Remove {FORMULA}").press("Enter")
    agree_by_keyboard(page)
    expect(page.locator("#held-note")).to_contain_text("10 items")
    expect(page.locator("#removals-heading")).to_be_focused()

    button(page, "Remove everything").press("Enter")
    assert_usable(page)
    agree_by_keyboard(page)
    expect(page.locator("#held-note")).to_contain_text("no activity")
    expect(page.locator("#recommended-note")).to_contain_text("simply popular")
    page.reload()
    expect(page.get_by_text("In progress")).to_have_count(2)
    with running_by_itself(served):
        expect(button(page, "Save the receipt")).to_have_count(2)
    receipt = checked_receipt(served, downloaded(page, button(page, "Save the receipt").first))
    assert (receipt["kind"], receipt["rows_deleted"]) == ("users", 10)
    assert_usable(page)

    token = link.partition("#")[2]
    assert token not in page.url
    for request in requests:
        assert request.url.startswith(served.deployment.settings.public_url)
        assert token not in request.url.partition("#")[0] + request.headers.get("referer", "")


def test_a_dead_link_says_what_to_do_and_a_new_one_works_in_the_same_tab(served, page, complaints):
    page.goto("/privacy#cut-short")
    expect(page.get_by_text("This link no longer works")).to_be_visible()
    forgive(complaints, 401)
    page.goto(served.post("/v1/privacy-links", user_id="stranger")["url"])
    expect(page.get_by_text("We hold no activity of yours.")).to_be_visible()
    expect(page.get_by_text("There is nothing to recommend")).to_be_visible()


def test_an_empty_dashboard_says_what_to_do(page, complaints):
    page.goto("/")
    sign_in(page, "wrong")
    expect(page.locator("#problem")).to_contain_text("This key is wrong")
    forgive(complaints, 401)
    sign_in(page)
    expect(page.locator("#shards")).to_contain_text("unlearnd train")
    expect(page.locator("#erasures")).to_contain_text("No erasures yet")
    assert_usable(page)
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_an_operator_erases_retries_a_failure_and_rebuilds(served, page, monkeypatch):
    train_with_awkward_names(served)
    page.goto("/dashboard")
    sign_in(page)
    expect(page.locator("#shards .column")).to_have_count(3)
    expect(page.locator("#replicas")).to_contain_text("current")
    page.get_by_label("User id").fill(SCRIPT)
    button(page, "Show").click()
    expect(page.locator("#tried .badge")).to_have_text("personal")
    expect(page.locator("#tried li").first).to_contain_text(IMAGE)

    button(page, "Erase").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"{SCRIPT}”?This deletes 11 rows")
    agree_by_keyboard(page)
    expect(page.locator("#tried .badge")).to_have_text("popular")
    expect(page.locator("#figures")).to_contain_text("The oldest is")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as broken:
        broken.setitem(HANDLERS, "retrain", full_disk)
        served.settle()
    expect(page.locator("#health")).to_have_text("1 erasure failed")
    [failed] = served.get("/v1/jobs", status="failed", kind="retrain")["items"]
    expect(page.locator("#jobs")).to_contain_text(failed["error"])
    assert_usable(page)

    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#health")).to_have_text("Serving")
    served.settle()
    receipt = downloaded(page, page.get_by_role("button", name="Receipt"))
    assert checked_receipt(served, receipt)["rows_deleted"] == 11
    expect(page.locator("#times .column")).to_have_count(1)
    expect(page.locator("#jobs .key[data-stage=train]").first).to_be_visible()

    served.erase(item_ids=[FORMULA], reference=SCRIPT)
    page.get_by_label("Shards", exact=True).fill("2")
    button(page, "Rebuild now").click()
    expect(button(page, "Rebuild now")).to_be_disabled()
    served.settle()
    expect(page.locator("#shards .column")).to_have_count(2)
    expect(page.locator("#erasures")).to_contain_text(SCRIPT)


def test_the_pages_may_load_nothing_from_elsewhere(sqlite_lab):
    for path in ("/dashboard", "/privacy"):
        headers = sqlite_lab.client.get(path).headers
        directives = [part.split() for part in headers["content-security-policy"].split(";")]
        assert ["default-src", "'none'"] in directives
        assert {source for _, source in directives} == {"'none'", "'self'", "'script'"}
        assert headers["referrer-policy"] == "no-referrer"
