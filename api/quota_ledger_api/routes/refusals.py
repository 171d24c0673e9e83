from quota_ledger_api.http.routing import api_router

router = api_router("Gate")
