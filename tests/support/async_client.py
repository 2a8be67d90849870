"""For requests that share one event loop, as a server's do."""

import httpx


def async_client(lab):
    transport = httpx.ASGITransport(lab.site)
    return httpx.AsyncClient(transport=transport, base_url="http://lab", headers=lab.client.headers)
