"""From TOML text to a `Policy`, or to a list of what is wrong with it."""

import tomllib
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from quota_ledger.errors import InvalidRequest
from quota_ledger.policy.conflicts import conflicts
from quota_ledger.policy.model import Policy, PolicyFile
from quota_ledger.values import did_you_mean

MAX_POLICY_CHARACTERS = 1_000_000

_IN_TOML_TERMS = {
    "missing": "is required",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": "must be an array",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "string_type": "must be a string",
    "too_short": "must not be empty; leave it out to mean all",
}


class PolicyError(InvalidRequest):
    """The policy cannot be used. `faults` has one line for each, starting with its place."""

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read and check a policy file, or raise `PolicyError`."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise PolicyError(f"{path}: is not UTF-8 (at byte {error.start}); save it as UTF-8") from None
    return parse_policy(text)


def parse_policy(text: str, *, version: int = 0) -> Policy:
    """Check a policy's text, or raise `PolicyError`."""
    if len(text) > MAX_POLICY_CHARACTERS:
        raise PolicyError(f"the policy is over the limit of {MAX_POLICY_CHARACTERS} characters")
    try:
        tables = tomllib.loads(text, parse_float=Decimal)
    except InvalidOperation:
        raise PolicyError("not valid TOML: a number's exponent is out of range") from None
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"not valid TOML: {error}") from None
    try:
        file = PolicyFile.model_validate(tables, context=tables)
    except ValidationError as error:
        raise PolicyError(*map(_describe, error.errors())) from None
    if faults := list(conflicts(file)):
        raise PolicyError(*faults)
    return Policy.model_construct(**dict(file), source=text, version=version)


def _describe(error: ErrorDetails) -> str:
    path = [part for part in error["loc"] if part != "[key]"]
    if error["type"] == "extra_forbidden":
        keys = list(_type_at(path[:-1]).model_fields)
        cause = "unknown key" + (did_you_mean(str(path[-1]), keys) or f"; the keys here: {', '.join(keys)}")
    elif error["type"] == "literal_error":
        hint = did_you_mean(str(error["input"]), get_args(_type_at(path)))
        cause = f"must be {error['ctx']['expected']}{hint}"
    else:
        cause = _IN_TOML_TERMS.get(error["type"], error["msg"])
        cause = cause.removeprefix("Value error, ").replace("Input should", "must")
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{repr(part[:80])[1:-1]}" for part in path)
    return f"{place[1:]}: {cause}"


def _type_at(path: Sequence[str | int]) -> Any:
    kind: Any = PolicyFile
    for part in path:
        kind = get_args(kind)[-1] if get_origin(kind) in (dict, list) else kind.model_fields[part].annotation
        while get_origin(kind) in (Annotated, Union, UnionType):
            kind = get_args(kind)[0]
    return kind
