"""A public look-up API with anonymous, free and pro callers. All of its limits are in quota.toml."""

import hashlib
import hmac
import secrets
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import jwt
from fastapi import Cookie, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from pydantic import BaseModel, StringConstraints

from quota_ledger import AsyncLedger, Gate, Identity, QuotaMiddleware, Unavailable
from quota_ledger.middleware import LIMIT_HEADERS, api_key, chain, internal_secret, jwt_token

HERE = Path(__file__).parent
API_KEYS = {"demo-free": "free-customer", "demo-pro": "pro-customer"}  # stands in for your own table


class Login(BaseModel):
    # One spelling for each user, or every other spelling would bring five more guesses.
    name: Annotated[
        str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^\s*[\w.@-]{1,60}\s*$")
    ]
    password: str = ""


async def login_name(request: Request) -> Identity | None:
    if request.scope["path"] == "/api/auth/login":
        with suppress(ValueError, RecursionError):  # the handler will refuse this body too
            return Identity(subject=Login.model_validate(await request.json()).name)
    return None


async def find_key(key: str) -> Identity | None:
    return Identity(account=API_KEYS[key]) if key in API_KEYS else None


def visitor(request: Request) -> Identity:
    """Anonymous, with an id that ties its refusals together in the log."""
    visitor_id = request.headers.get("x-visitor-id")
    return Identity(metadata={"visitor": visitor_id[:64]} if visitor_id else {})


def password_hash(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(errors="replace"), salt=salt, n=2**14, r=8, p=1)


def create_app(ledger: AsyncLedger, gate: Gate, *, renderer_secret: str) -> FastAPI:
    session_key = secrets.token_hex(32)
    users: dict[str, tuple[bytes, bytes]] = {}

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        async with ledger:
            await ledger.migrate()
            await ledger.apply_policy(HERE / "quota.toml")
            await ledger.set_account("pro-customer", plan="pro")
            yield

    app = FastAPI(title="Company look-up", lifespan=lifespan)
    identify = chain(
        # The server that renders pages makes many calls for one visit. The user's budget still counts.
        internal_secret(
            renderer_secret,
            skip=["barrier", "anonymous-minute", "burst-free"],
            routes=["GET /api/companies/*"],
        ),
        login_name,
        api_key(find_key),
        jwt_token(session_key, algorithms=["HS256"], cookie="session"),
        visitor,
    )
    app.add_middleware(QuotaMiddleware, gate=gate, identify=identify)
    # Added last, so it runs first and its headers reach a refusal too.
    app.add_middleware(
        CORSMiddleware,
        allow_origins=["*"],
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=LIMIT_HEADERS,
    )

    def start_session(name: str, response: Response) -> dict[str, str]:
        token = jwt.encode({"sub": f"user:{name}", "exp": int(time.time()) + 3600}, session_key)
        response.set_cookie("session", token, httponly=True)
        return {"name": name}

    @app.get("/", include_in_schema=False)
    async def page():
        return FileResponse(HERE / "page.html")

    @app.get("/api/health")
    async def health():
        return {"ok": True}

    @app.get("/api/companies/{number}")
    async def company(number: str):
        return {"number": number, "name": f"Example Company {number}"}

    @app.get("/api/search")
    async def search(q: str = ""):
        return {"results": [f"Example Company {q}"]}

    @app.post("/api/auth/register", status_code=201)
    async def register(login: Login, response: Response):
        salt = secrets.token_bytes(16)
        user = salt, await run_in_threadpool(password_hash, login.password, salt)
        if users.setdefault(login.name, user) is not user:
            raise HTTPException(409, "That name is taken.")
        return start_session(login.name, response)

    @app.post("/api/auth/login")
    async def log_in(login: Login, response: Response):
        salt, expected = users.get(login.name, (b"", b""))
        if not hmac.compare_digest(await run_in_threadpool(password_hash, login.password, salt), expected):
            raise HTTPException(401, "Wrong name or password.")
        with suppress(Unavailable):
            await gate.clear("login-name", login.name)  # so that only failures add up
        return start_session(login.name, response)

    @app.get("/api/auth/session")
    async def who_is_signed_in(session: Annotated[str, Cookie()] = ""):
        try:
            return {"name": jwt.decode(session, session_key, ["HS256"])["sub"].removeprefix("user:")}
        except jwt.InvalidTokenError:
            return {"name": None}

    @app.post("/api/auth/logout", status_code=204)
    async def log_out(response: Response):
        response.delete_cookie("session")

    @app.post("/api/auth/password-reset", status_code=202)
    async def reset_password():
        return {"detail": "This example sends no mail."}

    @app.post("/api/checkout")
    async def checkout(request: Request):
        if not (account := request.state.quota.decision.identity.account):
            raise HTTPException(401, "Sign in first.")
        # A real application sends the user to pay, and its biller's webhook changes the plan.
        await ledger.set_account(account, plan="pro")
        return {"plan": "pro"}

    @app.post("/api/uploads", status_code=201)
    async def upload(request: Request):
        return {"bytes": sum([len(chunk) async for chunk in request.stream()])}

    return app
