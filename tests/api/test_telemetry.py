"""FastAPI reports to OpenTelemetry wherever a provider is set up, with queries and errors' text."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from app.server.site import create_site


class Provider:
    """Ends the request when it is asked for a tracer, a meter or a logger."""

    def __getattr__(self, name):
        raise AskedError(name)


class AskedError(Exception):
    pass


@pytest.mark.parametrize(
    "lookup",
    [
        "opentelemetry.trace.get_tracer_provider",
        "opentelemetry.metrics.get_meter_provider",
        "fastapi.telemetry._asgi.get_logger_provider",
    ],
)
def test_a_provider_in_the_process_hears_nothing(sqlite_lab, monkeypatch, lookup):
    monkeypatch.setattr(lookup, Provider)
    with pytest.raises(AskedError):
        TestClient(FastAPI()).get("/")
    assert sqlite_lab.get("/v1/erasures", user_id="anna")["items"] == []


def test_the_environment_cannot_turn_an_exporter_on(sqlite_lab, monkeypatch):
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    assert FastAPI()._telemetry["auto_configure"]
    assert not create_site(sqlite_lab.deployment)._telemetry["auto_configure"]
