def top(lab):
    return lab.get("/v1/recommendations", user_id="user-1", n=1)["items"][0]


def update(lab, item_id, **fields):
    return lab.post("/v1/items", items=[{"item_id": item_id, **fields}])


def test_a_title_shows_in_answers_until_it_is_removed(trained):
    best = top(trained)
    assert "title" not in best
    update(trained, best["item_id"], title="<script>é")
    update(trained, best["item_id"], available=True)
    assert top(trained) == best | {"title": "<script>é"}
    update(trained, best["item_id"], title="")
    assert top(trained) == best


def test_an_unavailable_item_is_hidden_at_once_and_comes_back(trained):
    before, model = trained.items_for("user-1"), trained.get("/v1/model")
    update(trained, before[0], available=False)
    update(trained, before[0], title="Still hidden")
    assert trained.items_for("user-1") == before[1:]
    assert before[0] not in trained.items_for("stranger")
    asked = trained.post("/v1/recommendations", user_id="user-1", candidates=before[:2])
    assert [item["item_id"] for item in asked["items"]] == [before[1]]
    update(trained, before[0], available=True)
    assert trained.items_for("user-1") == before
    assert trained.get("/v1/model") == model


def test_an_erased_item_loses_its_title_and_the_catalogue_cannot_bring_it_back(trained):
    item_id = top(trained)["item_id"]
    update(trained, item_id, title="Withdrawn")
    trained.erase(item_ids=[item_id])
    assert update(trained, item_id, title="Back", available=True) == {
        "accepted": 0,
        "suppressed": 1,
    }
    assert item_id not in trained.items_for("user-1")
    assert trained.replica.served().titles == {}


def test_a_title_may_come_before_its_item_and_outlives_the_items_last_user(lab):
    update(lab, "rare", title="Rare")
    lab.add([("ana", "rare")])
    lab.erase(user_ids=["ana"])
    lab.add([("bo", "rare")])
    assert lab.get("/v1/export", user_id="bo")["interactions"][0]["title"] == "Rare"
