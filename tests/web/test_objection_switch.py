"""The privacy page's switch, in a real Chromium."""

from playwright.sync_api import expect

from tests.support.browser import (
    Line,
    assert_usable,
    button,
    downloaded,
    new_user,
    saved_receipt,
    skip_ahead,
)


def test_a_person_objects_once_despite_a_lost_answer_gets_a_receipt_and_withdraws(served, page):
    user, cookie = new_user(served, ("item-1", "item-2")), new_user(served)
    served.post("/v1/merges", from_user_id=cookie, into_user_id=user)
    page.goto(served.post("/v1/privacy-links", user_id=user)["url"])
    switch = page.get_by_role("switch", name="Use my activity for recommendations")
    expect(page.locator("#held-note")).to_contain_text("5 items")
    expect(page.locator("#held-note")).to_contain_text("and 1 other id of yours")
    expect(page.locator("#recommended-note")).to_contain_text("Chosen from your activity")
    expect(switch).to_be_checked()

    line = Line(page, "**/privacy/objections", "POST")
    line.drop_answers()
    switch.press("Space")
    expect(page.locator("#profiling-progress")).to_contain_text("We have not heard")
    line.mend()
    skip_ahead(page, 4)
    expect(page.locator("#profiling-progress")).to_contain_text("We are retraining")
    expect(page.locator("#recommended-note")).to_contain_text("simply popular")
    expect(switch).not_to_be_checked()
    assert len(served.get("/v1/export", user_id=user)["objections"]) == 1

    served.settle()
    skip_ahead(page, 2)
    claims = saved_receipt(served, page, button(page, "Save the receipt of this choice"))
    assert (claims["kind"], len(claims["subjects"])) == ("objection", 2)
    assert user not in downloaded(page, button(page, "Save proof that this choice is yours"))
    expect(page.locator("#removals-card")).to_be_hidden()
    assert_usable(page)

    switch.press("Space")
    expect(page.locator("#recommended-note")).to_contain_text("Chosen from your activity")
    assert not served.get("/v1/export", user_id=user)["objects"]
