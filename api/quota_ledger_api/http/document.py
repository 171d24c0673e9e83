"""What the OpenAPI document needs beyond FastAPI's work, for the types that are generated from it."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from quota_ledger.middleware import LIMIT_HEADERS
from quota_ledger_api.http.event_shapes import EVENTS
from quota_ledger_api.http.problems import Problem

_REFERENCE = "#/components/schemas/{model}"
_GATE_ROUTES = ("admit", "forward_auth")
_ANSWER_HEADERS = {
    "Idempotent-Replayed": "`true` if an earlier call had done this, and this one changed nothing.",
    "RateLimit": "For each rule that applied, what is left (`r`) and the seconds until it resets (`t`).",
    "RateLimit-Policy": "For each rule that applied, its limit (`q`) and its window in seconds (`w`).",
    "Retry-After": "The seconds to wait. Left out where no wait is sure to help.",
    "X-RateLimit-Blocked-By": "On a refusal, its `blocked_by`.",
    "X-RateLimit-Limit": "The budget's size, or else the limit of the rule with the longest window.",
    "X-RateLimit-Plan": "The caller's plan, or `anonymous`.",
    "X-RateLimit-Remaining": "What is left of that limit.",
    "X-RateLimit-Reset": "When that limit resets, in Unix seconds. Left out if it never does.",
}
_SIGNATURE_HEADERS = {
    "webhook-id": "The same each time that one event is sent.",
    "webhook-timestamp": "When this try was sent, in Unix seconds.",
    "webhook-signature": "Made with `QUOTA_LEDGER_EVENTS_SECRET`.",
}
_TEXT = {"type": "string"}


def completed(document: dict[str, Any]) -> dict[str, Any]:
    models = [(model, "serialization") for model in (Problem, *EVENTS.values())]
    schemas = document["components"]["schemas"]
    schemas |= models_json_schema(models, ref_template=_REFERENCE)[1]["$defs"]  # type: ignore[arg-type]
    for schema in schemas.values():
        for name, field in schema.get("properties", {}).items():
            if "default" in field and name not in schema.get("required", ()):
                _describe_default(field)
            for choice in field.get("anyOf", ()) if "type" in field else ():
                choice.setdefault("type", field["type"])  # or it comes out as `unknown`
    for operations in document["paths"].values():
        for method, operation in operations.items():
            _add_headers(method, operation)
    document["webhooks"] = {kind: {"post": _delivery(model.__name__)} for kind, model in EVENTS.items()}
    return document


def _describe_default(field: dict[str, Any]) -> None:
    """Generators take a field with a `default` to be always there, and so make callers send it."""
    default = field["x-default"] = field.pop("default")
    if default and "description" in field:
        field["description"] += f" By default `{json.dumps(default)}`."


def _add_headers(method: str, operation: dict[str, Any]) -> None:
    is_gate = operation["operationId"] in _GATE_ROUTES
    may_repeat = method == "post" and any(
        parameter["name"] in ("Idempotency-Key", "id") for parameter in operation.get("parameters", ())
    )
    for status, response in operation["responses"].items():
        names = list(LIMIT_HEADERS) if is_gate and status in ("200", "403", "429", "503") else []
        if status in ("429", "503"):
            names.append("Retry-After")
        if may_repeat and status.startswith("2"):
            names.append("Idempotent-Replayed")
        if names:
            response["headers"] = {
                name: {"description": _ANSWER_HEADERS[name], "schema": _TEXT} for name in names
            }


def _delivery(model: str) -> dict[str, Any]:
    return {
        "description": "Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once.",
        "parameters": [
            {"name": name, "in": "header", "required": True, "description": meaning, "schema": _TEXT}
            for name, meaning in _SIGNATURE_HEADERS.items()
        ],
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"$ref": _REFERENCE.format(model=model)}}},
        },
        "responses": {"2XX": {"description": "Any other answer has the event sent again."}},
    }
