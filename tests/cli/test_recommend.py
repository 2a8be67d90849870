import json

from app.services.data.catalogue import update_catalogue


def test_the_command_gives_the_list_that_the_api_gives(unlearnd, shop):
    expected = shop.get("/v1/recommendations", user_id="user-1", n=4, offset=2)
    assert unlearnd.json("recommend", "user-1", "-n", 4, "--offset", 2) == expected
    expected = shop.post("/v1/recommendations", history=["item-1"], exclude=["item-2"])
    assert unlearnd.json("recommend", "--history", "item-1", "--exclude", "item-2") == expected


def test_a_title_reaches_the_terminal_as_text(unlearnd, shop):
    best = shop.items_for("user-1")[0]
    update_catalogue(shop.deployment, [(best, "[red]\x1b[2J", True)], "test")
    assert r"[red]\x1b[2J" in unlearnd.run("recommend", "user-1").out


def test_before_any_training_the_error_says_what_to_do(unlearnd, sqlite_lab):
    assert "unlearnd train" in unlearnd.error("recommend", "user-1")
    assert "a user id, --history or both" in unlearnd.error("recommend")


def test_the_command_filters_explains_and_lists_similar_and_trending_items(unlearnd, shop):
    entries = [
        (f"item-{n}", f"Film {n}", True, [f"shelf {n % 3}"], {"price": n, "brand": f"b{n % 4}"})
        for n in range(40)
    ]
    update_catalogue(shop.deployment, entries, "test")
    conditions = {"price": {"lte": 30}}
    flags = ["--category", "shelf 1", "--filter", json.dumps(conditions), "--explain"]
    flags += ["--variety-max", 1, "--variety-by", "brand"]
    body = {"category": ["shelf 1"], "filter": conditions, "explain": True}
    body["variety"] = {"by": "brand", "max": 1}
    for route, own_flags, own_fields in (
        ("recommendations", ["user-1"], {"user_id": "user-1"}),
        ("similar", ["--similar", "item-1"], {"item_id": "item-1"}),
        ("trending", ["--trending"], {}),
    ):
        expected = shop.post(f"/v1/{route}", body | own_fields)
        assert 0 < len(expected["items"]) <= 4
        assert unlearnd.json("recommend", *flags, *own_flags) == expected
    assert "Because of" in unlearnd.run("recommend", "user-1", "--explain").out
    assert "a JSON object" in unlearnd.error("recommend", "user-1", "--filter", "price<20")
    assert "Unknown operator" in unlearnd.error("recommend", "u", "--filter", '{"price":{"lt":2}}')
