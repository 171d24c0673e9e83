"""Turns a function that builds a call into a client's method, with the same signature and docstring."""

import inspect
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from quota_ledger.db.calls import Call, Query

P = ParamSpec("P")
T = TypeVar("T")


def blocking(build: Callable[P, Call[T] | Query[T]]) -> Callable[Concatenate[Any, P], T]:
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.run(build(*args, **kwargs))  # type: ignore[no-any-return]

    _describe(method, build)
    return method


def awaitable(
    build: Callable[P, Call[T] | Query[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.run(build(*args, **kwargs))  # type: ignore[no-any-return]

    _describe(method, build)
    return method


def _describe(method: Any, build: Callable[..., Any]) -> None:
    update_wrapper(method, build, assigned=("__name__", "__doc__"))
    built = inspect.signature(build)
    method.__signature__ = built.replace(
        parameters=[inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *built.parameters.values()],
        return_annotation=get_args(built.return_annotation)[0],
    )
