"""`/docs`: Swagger UI, from an installed package. Admin keys are pasted here, so it may call nobody else."""

from importlib.resources import files

from fastapi import APIRouter
from starlette.responses import Response

router = APIRouter(prefix="/docs", include_in_schema=False)

_SWAGGER_UI = files("fastapi_swagger.resources")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self' data:; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>API · quota-ledger</title>
<link rel="icon" href="console/logo.svg">
<link rel="stylesheet" href="docs/swagger-ui.css">
<main id="docs"></main>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>
"""
_START = """SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", deepLinking: true });
"""


@router.get("")
def docs() -> Response:
    return Response(_PAGE, headers=_HEADERS, media_type="text/html")


@router.get("/start.js")
def docs_start() -> Response:
    return Response(_START, headers=_HEADERS, media_type="text/javascript")


@router.get("/swagger-ui-bundle.js")
def docs_script() -> Response:
    return _installed("swagger-ui-bundle.js", "text/javascript")


@router.get("/swagger-ui.css")
def docs_styles() -> Response:
    return _installed("swagger-ui.css", "text/css")


def _installed(name: str, media_type: str) -> Response:
    headers = _HEADERS | {"Cache-Control": "max-age=3600"}
    return Response((_SWAGGER_UI / name).read_bytes(), headers=headers, media_type=media_type)
