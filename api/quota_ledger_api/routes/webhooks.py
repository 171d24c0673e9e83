"""A route for each biller's events. They carry a signature, and no API key."""

from starlette.requests import Request

from quota_ledger import errors
from quota_ledger.billing.biller import Biller, Delivery
from quota_ledger.billing.billers import BILLERS
from quota_ledger.billing.inbox import Receipt
from quota_ledger_api.http.problems import documented
from quota_ledger_api.http.routing import Open, RawBody, api_router

router = api_router("Webhooks", "/v1/webhooks")


def _add_route(biller: Biller) -> None:
    setting = f"QUOTA_LEDGER_{biller.secret_setting.upper()}"
    headers = [
        {
            "name": name,
            "in": "header",
            "required": True,
            "description": "Part of the biller's signature.",
            "schema": {"type": "string"},
        }
        for name in biller.signed_with
    ]

    @router.post(
        f"/{biller.name.replace('_', '-')}",
        name=f"receive_{biller.name}_event",
        description=f"{biller.summary}\n\nOn once {setting} is set.",
        responses=documented(errors.BadSignature, errors.NotFound, errors.BodyTooLarge, errors.Unavailable),
        openapi_extra={
            "parameters": headers,
            "requestBody": {
                "required": True,
                "content": {"application/json": {"schema": {"type": "object"}}},
            },
        },
    )
    async def receive(service: Open, request: Request, raw_body: RawBody) -> Receipt:
        inbox = service.payments.inbox
        if biller.name not in inbox.providers:
            raise errors.NotFound(f"This route is off: {setting} is not set.")
        return await inbox.receive(biller.name, Delivery(raw_body, request.headers, request.query_params))


for _biller in BILLERS.values():
    _add_route(_biller)
