from collections import Counter

import pytest

from app.services.lists import variety
from tests.support.shop import ENTRY_OF, ROUTES, ids


def brand(item_id):
    return ENTRY_OF[item_id]["attributes"]["brand"] if item_id in ENTRY_OF else item_id


@pytest.mark.parametrize("depth", [1, 10])
@pytest.mark.parametrize(("path", "body"), ROUTES)
def test_every_page_keeps_the_cap_and_all_items_come_once(shop, monkeypatch, path, body, depth):
    monkeypatch.setattr(variety, "DEPTH", depth)
    whole, asked = ids(shop, path, body), body | {"n": 7, "variety": {"by": "brand", "max": 1}}
    pages = [ids(shop, path, asked | {"offset": 7 * page}) for page in range(13)]
    assert (pages[0][0], len(pages[0])) == (whole[0], 7)
    assert all(len({*map(brand, page)}) == len(page) for page in pages)
    assert sorted(item for page in pages for item in page) == sorted(whole)


def test_the_category_of_the_page_itself_is_not_capped(shop):
    listed = ids(shop, "/v1/trending", {"n": 20, "category": ["all"], "variety": {"max": 2}})
    assert [*Counter(ENTRY_OF[item]["categories"][1] for item in listed).values()] == [2] * 4
