"""Writes clients/typescript/src/generated/ from the OpenAPI document and the errors that it lists.

Run it with .venv/bin/python, after `npm install` in clients/typescript.
"""

import json
import subprocess
from http import HTTPStatus
from pathlib import Path
from typing import Any

from quota_ledger.errors import BY_CODE
from quota_ledger.middleware import LIMIT_HEADERS
from quota_ledger_api.app import create_app
from quota_ledger_api.settings import Settings

PACKAGE = Path(__file__).resolve().parents[1] / "clients" / "typescript"
FOLDER = PACKAGE / "src" / "generated"
NOTICE = "// Written by scripts/generate_typescript.py. Do not edit.\n\n"


def schema(document: dict[str, Any]) -> str:
    command = [PACKAGE / "node_modules" / ".bin" / "openapi-typescript"]
    types = subprocess.run(command, input=json.dumps(document).encode(), stdout=subprocess.PIPE, check=True)
    return "export " + types.stdout.decode().partition("export ")[2]


def routes(document: dict[str, Any]) -> str:
    rows = "".join(
        f'  {operation["operationId"]}: {{ method: "{method.upper()}", path: "{path}" }},\n'
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    )
    return (
        f"export const ROUTES = {{\n{rows}}} as const;\n\n"
        "/** For CORS's exposed headers, without which a page cannot read them. */\n"
        f"export const LIMIT_HEADERS = {json.dumps(LIMIT_HEADERS, indent=2)};\n"
    )


def errors() -> str:
    classes = "".join(
        f"/** {kind.__doc__} */\n"
        f"export class {kind.__name__} extends QuotaError {{\n"
        f'  override readonly name = "{kind.__name__}";\n'
        f'  readonly code = "{code}";\n'
        f"  readonly status = {kind.status};\n"
        f'  readonly title = "{_title(kind.status)}";\n'
        "}\n\n"
        for code, kind in BY_CODE.items()
    )
    rows = "".join(f"  {code}: {kind.__name__},\n" for code, kind in BY_CODE.items())
    return f'import {{ QuotaError }} from "../error.js";\n\n{classes}export const BY_CODE = {{\n{rows}}};\n'


def _title(status: int) -> str:
    # Python 3.13 renamed these two, and the output must not depend on the version.
    return {413: "Content Too Large", 422: "Unprocessable Content"}.get(status) or HTTPStatus(status).phrase


def generated() -> dict[Path, str]:
    document = create_app(Settings(test_clock=True)).openapi()
    texts = {"schema.ts": schema(document), "routes.ts": routes(document), "errors.ts": errors()}
    return {FOLDER / name: NOTICE + text for name, text in texts.items()}


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, encoding="utf-8")
