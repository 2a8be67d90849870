"""Query parameters that a route does not declare."""

import re

import pytest

from app.config.limits import MAX_QUERY_NAMES
from tests.support.lab import Lab

ERASE = {"user_ids": ["anna"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("shop")) as lab:
        lab.add([("anna", "film")])
        yield lab


def operations(shop):
    for path, methods in shop.site.openapi()["paths"].items():
        for method, operation in methods.items():
            names = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"]
            yield method, re.sub(r"{\w+}", "1", path), names


def assert_refused(answer, name, advice):
    assert answer.status_code == 422, (answer.request.url, answer.text)
    assert answer.json()["errors"][0]["location"] == f"query.{name}"
    assert advice in answer.json()["detail"]


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("dry-run=true", "Spell it `dry_run`"),
        ("dryrun=true", "Spell it `dry_run`"),
        ("dryRun=true", "Spell it `dry_run`"),
        ("preview=1", "takes only dry_run, wait"),
        ("dry_run=true&dry_run=false", "Give it once"),
        ("dry_run", "valid boolean"),
    ],
)
def test_an_unclear_query_erases_nothing(shop, query, advice):
    answer = shop.client.post(f"/v1/erasures?{query}", json=ERASE)
    assert_refused(answer, query.partition("=")[0], advice)
    assert shop.get("/v1/erasures")["items"] == []


def test_a_dry_run_is_still_one(shop):
    assert shop.client.post("/v1/erasures?dry_run=true&wait=1", json=ERASE).status_code == 200
    assert shop.get("/v1/erasures")["items"] == []


def test_every_route_refuses_a_respelling_of_each_of_its_parameters(shop):
    tried = set()
    for method, path, names in operations(shop):
        for name in names:
            spellings = {name.upper(), name.replace("_", ""), name.replace("_", "-"), f"{name}[]"}
            for spelling in spellings - {name}:
                answer = shop.client.request(method, path, params={spelling: "1"})
                assert_refused(answer, spelling, f"`{name}`")
                tried.add((path, spelling))
    assert {("/v1/erasures", "userid"), ("/v1/recommendations", "exclude[]")} <= tried


@pytest.mark.parametrize("name", ["user", "user_ids", "userId"])
def test_a_filter_by_another_name_does_not_list_everyone(shop, name):
    assert_refused(shop.client.get("/v1/erasures", params={name: "anna"}), name, "`user_id`")


def test_a_route_that_acts_and_has_no_dry_run_refuses_to_be_asked_for_one(shop):
    acting = [(m, p) for m, p, names in operations(shop) if m != "get" and "dry_run" not in names]
    assert {("post", "/v1/opendsr/requests"), ("post", "/v1/rebuilds")} <= set(acting)
    for method, path in acting:
        for name in ("dry_run", "dryRun"):
            assert_refused(shop.client.request(method, f"{path}?{name}"), name, "no dry run")
    assert shop.get("/v1/rebuilds")["items"] == []


def test_an_opendsr_body_that_asks_for_a_dry_run_erases_nothing(shop):
    body = shop.site.openapi()["components"]["schemas"]["SubjectRequest"]["examples"][0]
    answer = shop.client.post("/v1/opendsr/requests", json={**body, "dryRun": True})
    assert (answer.status_code, "no dry run" in answer.text) == (422, True)
    assert shop.get("/v1/erasures")["items"] == []


def test_other_unknown_parameters_are_ignored(shop):
    noise = {"_": "1767225600", "utm_source": "mail", "ns": "shop", "id": "1", "": ""}
    for path in ("/v1/erasures", "/v1/recommendations", "/v1/status", "/healthz"):
        shop.get(path, user_id="anna", dry_run="true", **noise)
    assert shop.client.post("/v1/recommendations", params=noise, json={"history": []}).is_success


def test_a_query_of_very_many_names_is_refused(shop):
    names = {f"x{number}": "" for number in range(MAX_QUERY_NAMES)}
    shop.get("/v1/status", **names)
    assert shop.client.get("/v1/status", params={**names, "more": ""}).status_code == 422
