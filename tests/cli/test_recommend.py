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
