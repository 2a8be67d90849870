def test_the_pages_may_load_nothing_from_elsewhere(sqlite_lab):
    for path in ("/dashboard", "/lists", "/privacy"):
        headers = sqlite_lab.client.get(path).headers
        directives = [part.split() for part in headers["content-security-policy"].split(";")]
        assert ["default-src", "'none'"] in directives
        assert {source for _, source in directives} == {"'none'", "'self'", "'script'"}
        assert headers["referrer-policy"] == "no-referrer"
