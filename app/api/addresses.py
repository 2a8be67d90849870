"""Where others reach this service."""

from fastapi import Request


def public_url(request: Request) -> str:
    """`UNLEARND_PUBLIC_URL`, or else the address that this request was sent to."""
    configured = request.app.state.context.deployment.settings.public_url
    return str(configured or request.base_url).rstrip("/")
