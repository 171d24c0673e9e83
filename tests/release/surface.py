"""The public surface, as one line per promise. `python -m tests.release.surface` rewrites the snapshot.

A Python name is public if it is in the `__all__` of one of `PUBLIC_MODULES`, or is a member of such a class
and has no leading underscore. An addition only adds lines.
What a caller must supply is a single line, so that asking for more changes it.
"""

import dataclasses
import inspect
import json
import re
from enum import EnumType
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import quota_ledger
from quota_ledger.errors import BY_CODE
from quota_ledger_api.app import create_app
from quota_ledger_api.cli import main as command_line
from quota_ledger_api.settings import Settings

SNAPSHOT = Path(__file__).with_name("surface.txt")
RELEASED = Path(__file__).with_name("surfaces")  # the snapshot of each release, never edited

PUBLIC_MODULES = (
    "quota_ledger",
    "quota_ledger.commands",
    "quota_ledger.llm",
    "quota_ledger.middleware",
    "quota_ledger.wsgi",
    "quota_ledger.django",
)
PROTOCOL_METHODS = {"__init__", "__call__", "__enter__", "__aenter__"}
CONSTRAINTS = (
    *("type", "format", "const", "default", "pattern", "minimum", "maximum", "exclusiveMinimum"),
    *("minLength", "maxLength", "minItems", "maxItems", "maxProperties"),
)


def surface():
    secret = "whsec_c2VjcmV0"
    settings = Settings(test_clock=True, stripe_webhook_secret=secret, standard_webhook_secret=secret)
    return {
        *rest(create_app(settings).openapi()),
        *python(),
        *commands(whole_command_line(), "cli quota-ledger"),
        *model_keys("policy", quota_ledger.Policy, not_keys=("source", "version")),
        *model_keys("settings", Settings),
        *(f"error {code} is {kind.status}" for code, kind in BY_CODE.items()),
    }


def requirement(line):
    """Of a line that says what a caller must supply: the rest of the line, and those names."""
    if match := re.fullmatch(r"(.*) requires \[(.*)\](.*)", line):
        return match[1] + match[3], set(filter(None, match[2].split(", ")))
    return None


def broken(promised, now):
    """The promises that `now` does not keep."""

    required = dict(filter(None, map(requirement, now)))
    without_defaults = {line.partition(", default ")[0] for line in now if line.startswith("python ")}
    widened = {line.partition(' may be "')[0] for line in promised - now if ' may be "' in line}

    def is_kept(line):
        if found := requirement(line):
            call, names = found
            return call in required and required[call] <= names  # asking for less breaks nobody
        if line.endswith('["admin"]}]') and line.replace('["admin"]', '["support"]') in now:
            return True  # the same keys are let in, and more
        if line in without_defaults:
            return True  # an argument that has become optional
        if line.partition(": ")[0] in widened:  # any text needs a limit, where a choice had none
            return any(each.startswith(line) for each in now)
        place, _, value = line.partition(" may be ")
        # A table's default changes when it gains a key, and each key's own default has a line.
        return line in now or (value and f"{place} may be any text" in now) or ': default={"' in line

    return sorted(line for line in promised if not is_kept(line))


def json_shape(place, schema, definitions, *, sent):
    """`sent`: by the user. Otherwise the user reads it, and is promised each field that is always there."""
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        # Each definition is left out of its own expansion, which ends a recursive one.
        rest = {other: definition for other, definition in definitions.items() if other != name}
        if not sent:  # many routes share an answer, so its fields are listed once, under its name
            yield f"{place} is a {name}"
        yield from json_shape(place if sent else f"rest {name}", definitions.get(name, {}), rest, sent=sent)
    if "x-default" in schema:  # where the OpenAPI document keeps an optional field's
        schema = schema | {"default": schema["x-default"]}
    if constraints := " ".join(f"{key}={json.dumps(schema[key])}" for key in CONSTRAINTS if key in schema):
        yield f"{place}: {constraints}"
    if schema.get("type") == "string" and schema.keys().isdisjoint(("enum", "const", "pattern", "format")):
        yield f"{place} may be any text"
    for value in schema.get("enum", ()):
        yield f"{place} may be {json.dumps(value)}"
    for choice in schema.get("anyOf", ()):
        yield from json_shape(place, choice, definitions, sent=sent)
    if not sent and "anyOf" in schema:
        yield f"{place} is one of {len(schema['anyOf'])} types"
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from json_shape(place + suffix, schema[key], definitions, sent=sent)
    for values in schema.get("patternProperties", {}).values():
        yield from json_shape(f"{place}.*", values, definitions, sent=sent)

    required = schema.get("required", [])
    if sent and "properties" in schema:
        yield f"{place} requires [{', '.join(sorted(required))}]"
    for name, field in schema.get("properties", {}).items():
        yield f"{place}.{name}" + (" is always there" if name in required and not sent else "")
        yield from json_shape(f"{place}.{name}", field, definitions, sent=sent)


def model_keys(place, model, not_keys=()):
    schema = model.model_json_schema()
    for name in not_keys:
        del schema["properties"][name]
    return json_shape(place, schema, schema.get("$defs", {}), sent=True)


def rest(document):
    definitions = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            place = f"rest {operation['operationId']}"
            yield f"{place} is {method.upper()} {path}, with the key {json.dumps(operation.get('security'))}"
            parameters = {f"{each['in']}.{each['name']}": each for each in operation.get("parameters", ())}
            if body := operation.get("requestBody"):
                parameters["body"] = body | next(iter(body["content"].values()))
            required = sorted(name for name, each in parameters.items() if each.get("required"))
            yield f"{place} requires [{', '.join(required)}]"
            for name, parameter in parameters.items():
                yield from json_shape(f"{place} {name}", parameter["schema"], definitions, sent=True)
            yield from answers(place, operation["responses"], definitions)


def answers(place, responses, definitions):
    for status, response in responses.items():
        if "content" not in response:
            yield f"{place} answers {status} with no body"
        for media_type, content in response.get("content", {}).items():
            answer = f"{place} answers {status} {media_type}"
            yield from json_shape(answer, content.get("schema", {}), definitions, sent=False)


def public_names():
    return {(module, name) for module in PUBLIC_MODULES for name in import_module(module).__all__}


def python():
    for module, name in public_names():
        place, thing = f"python {module}.{name}", getattr(import_module(module), name)
        yield place
        if inspect.isclass(thing):
            yield from members(place, thing)
        elif inspect.isfunction(thing):
            yield from signature(place, thing)


def members(place, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("quota_ledger")]
    for base in ours[1:]:
        if base.__name__ in quota_ledger.__all__:
            yield f"{place} is a {base.__name__}"
    if issubclass(kind, quota_ledger.QuotaError) and kind is not quota_ledger.QuotaError:
        yield f"{place} has the code {getattr(kind, 'code', None)}"
        ours = ours[:1]

    attributes = set(kind.model_fields) if issubclass(kind, BaseModel) else set()
    if dataclasses.is_dataclass(kind):
        attributes |= {field.name for field in dataclasses.fields(kind)}
    for base in ours:
        attributes |= set(re.findall(r"\bself\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base)))
        attributes |= vars(base).keys() - vars(BaseModel).keys() | PROTOCOL_METHODS & vars(base).keys()
    for name in attributes:
        if not name.startswith("_") or name in PROTOCOL_METHODS:
            yield f"{place}.{name}"
            if inspect.isfunction(member := inspect.getattr_static(kind, name, None)):
                yield from signature(f"{place}.{name}", member)


def signature(place, function):
    parameters = [
        each
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    required = ", ".join(each.name for each in parameters if each.default is each.empty)
    yield f"{place} requires [{required}]" + (", and is awaited" * inspect.iscoroutinefunction(function))
    for position, parameter in enumerate(parameters):
        where = parameter.kind.description + (
            "" if parameter.kind == parameter.KEYWORD_ONLY else f" {position}"
        )
        is_plain = isinstance(parameter.default, bool | int | float | str | tuple | type(...) | None)
        yield f"{place}({parameter.name}): {where}" + (f", default {parameter.default!r}" * is_plain)


def whole_command_line():
    group = typer.main.get_command(command_line.app)
    group.commands = {name: command_line.load(name) for name in group.commands}
    return group


def commands(command, place):
    yield f"{place} requires [{', '.join(each.opts[0] for each in command.params if each.required)}]"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        names = [f"argument {arguments.index(parameter)}"] if parameter in arguments else parameter.opts
        for name in (*names, *parameter.secondary_opts):
            kind = parameter.type_descriptor.annotation
            if isinstance(kind, EnumType) or get_origin(kind) is Literal:
                yield from (f"{place} {name} may be {choice}" for choice in get_args(kind) or kind)
                kind = str
            yield f"{place} {name}: {kind.__name__}, default {parameter.default}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{place} {name}")


if __name__ == "__main__":
    before = set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()
    now = surface()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(now)))
    for line in broken(before, now):
        print(f"No longer promised: {line}")
    print(f"{SNAPSHOT.name} has {len(now):,} lines, {len(now - before):,} of them new.")
