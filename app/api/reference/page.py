"""`/docs`: Swagger UI from our own address, because a key is typed into it."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

FOLDER = Path(__file__).parent
SWAGGER = Path(str(files("fastapi_offline"))) / "static"
ASSETS = {
    "start.js": FOLDER,
    "swagger-ui-bundle.js": SWAGGER,
    "swagger-ui.css": SWAGGER,
    "favicon.png": SWAGGER,
}
POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
}

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference_page() -> FileResponse:
    return FileResponse(FOLDER / "page.html", headers=POLICY)


@router.get("/docs/{name}")
async def reference_asset(name: str) -> FileResponse:
    if name not in ASSETS:
        raise HTTPException(404)
    return FileResponse(ASSETS[name] / name)
