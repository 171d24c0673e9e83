"""Writes docs/python-api.md from the library's docstrings, signatures and field descriptions."""

import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/python-api.md"
WIDTH = 110

INTRODUCTION = """\
<!-- Written by scripts/generate_reference.py: edit the docstrings instead. -->
# Python API

The public names of the library. [Python](python.md) and [middleware](middleware.md) show them in use, and
[concepts](concepts.md) explains the words. [`quota_ledger.commands`](python.md#commands-as-values) is public
too. Anything else may change from one release to the next.

`connection=` runs a call [inside your transaction](python.md#inside-your-transaction)."""

MODULES = ("", "middleware", "wsgi", "django", "llm", "litellm")
# These come first, in this order. Any other public name follows, under its module.
CHAPTERS = {
    "Ledgers": ("Ledger", "AsyncLedger", "RemoteLedger", "AsyncRemoteLedger", "Hold"),
    "The gate": ("Gate", "BlockingGate", "Identity", "Decision", "GateStats"),
    "The policy": ("load_policy", "parse_policy", "Policy"),
}
# A class whose methods are described once, under another.
TWINS = {
    "AsyncLedger": "Ledger",
    "RemoteLedger": "Ledger",
    "AsyncRemoteLedger": "Ledger",
    "BlockingGate": "Gate",
}
METHOD_ORDER = ("reservations", "holding", "budgets", "limits", "accounts")
NOT_FOR_CALLERS = ("model_config", "async_")  # pydantic's setting, and the hooks that LiteLLM calls


def generated() -> str:
    package = griffe.load("quota_ledger", search_paths=[ROOT / "ledger"], docstring_parser="google")
    chapters = {title: [package[name].final_target for name in names] for title, names in CHAPTERS.items()}
    results, errors = [], []
    placed = {each.path for things in chapters.values() for each in things}
    for module in (package[name] if name else package for name in MODULES):
        for name in module.exports:
            thing = target(module[str(name)])
            if thing.path in placed or (module is package and name in package["middleware"].exports):
                continue
            if thing.is_class and descends_from(thing, "QuotaError"):
                errors.append(thing)
            elif module is package and thing.is_class:
                results.append(thing)
            else:
                chapters.setdefault(f"`{module.path}`", []).append(thing)
    chapters["Results"] = results

    titles = [*chapters, "Errors"]
    blocks = [INTRODUCTION, "\n".join(f"- [{title}](#{anchor(title)})" for title in titles)]
    for title, things in chapters.items():
        blocks += [f"## {title}", *(block for thing in things for block in described(thing, package))]
    blocks += ["## Errors", *described_errors(errors, package)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def target(thing: griffe.Object | griffe.Alias) -> griffe.Object:
    return thing.final_target if thing.is_alias else thing


def descends_from(kind: griffe.Class, ancestor: str) -> bool:
    return ancestor in {each.name for each in (kind, *kind.mro())}


def imported(kind: griffe.Class) -> type:
    return getattr(import_module(kind.module.path), kind.name)


def anchor(title: str) -> str:
    return title.lower().replace("`", "").replace(".", "").replace(" ", "-")


def described(thing: griffe.Object, package: griffe.Module) -> Iterator[str]:
    yield f"### `{thing.name}`"
    if thing.is_function:
        yield signature(thing.name, thing)
    elif thing.is_class and takes_arguments(thing):
        yield signature(thing.name, target(thing.all_members["__init__"]))
    yield from prose(thing)
    if not thing.is_class:
        return
    yield table(("Attribute", "Type", ""), list(attributes(thing)))
    if twin := TWINS.get(thing.name):
        yield compared(thing, package[twin].final_target)
        return
    for method in methods(thing):
        yield f"#### `{thing.name}.{method.name}`"
        yield signature(method.name, method)
        yield from prose(method)


def takes_arguments(kind: griffe.Class) -> bool:
    """Whether callers make one. The others are only ever returned."""
    made_by_the_library = ("Hold", "Decision", "GateStats", "RequestQuota", "Request")
    return "__init__" in kind.all_members and kind.name not in made_by_the_library


def members(kind: griffe.Class) -> list[griffe.Object]:
    hidden = ("_", *NOT_FOR_CALLERS)
    return [target(each) for name, each in kind.all_members.items() if not name.startswith(hidden)]


def methods(kind: griffe.Class) -> list[griffe.Function]:
    def place(method: griffe.Function) -> tuple[int, int]:
        module = method.module.name
        return METHOD_ORDER.index(module) if module in METHOD_ORDER else len(METHOD_ORDER), method.lineno

    found = [each for each in members(kind) if each.is_function and "classmethod" not in each.labels]
    return sorted(found, key=place)


def compared(kind: griffe.Class, twin: griffe.Class) -> str:
    own = {method.name: method for method in methods(kind)}
    lacks = ", ".join(f"`{method.name}`" for method in methods(twin) if method.name not in own)
    how = "to be awaited" if "async" in own["close"].labels else "with no `await`"
    sentence = f"It has the methods of [`{twin.name}`](#{anchor(twin.name)}), {how}"
    return textwrap.fill(f"{sentence}, except {lacks}." if lacks else f"{sentence}.", WIDTH)


def attributes(kind: griffe.Class) -> Iterator[tuple[str, str, str]]:
    for each in members(kind):
        if each.is_attribute and (each.docstring or kind.name != "Policy"):  # its keys have their own page
            field = getattr(imported(kind), "model_fields", {}).get(each.name)
            meaning = each.docstring.value if each.docstring else (field and field.description) or ""
            annotation = str(each.annotation or "").replace("UtcTime", "datetime")
            yield f"`{each.name}`", annotation and f"`{annotation}`", in_python_words(meaning)


def in_python_words(text: str) -> str:
    """Field descriptions are also those of the JSON."""
    return text.replace("Null", "None").replace("null", "None")


def signature(name: str, function: griffe.Function) -> str:
    words, keywords_began = [], False
    for parameter in function.parameters:
        if parameter.name == "self":
            continue
        is_rest = parameter.kind is griffe.ParameterKind.var_positional
        if parameter.kind is griffe.ParameterKind.keyword_only and not keywords_began:
            words.append("*")
        keywords_began = keywords_began or is_rest or parameter.kind is griffe.ParameterKind.keyword_only
        default = "" if is_rest or parameter.default is None else f" = {parameter.default}"
        words.append(f"{'*' * is_rest}{parameter.name}: {parameter.annotation}{default}")
    start = f"{'async ' * ('async' in function.labels)}{name}("
    end = ")" if function.name == "__init__" else f") -> {function.returns}"
    text = f"{start}{', '.join(words)}{end}"
    if len(text) > WIDTH:
        unbroken = ", ".join(word.replace(" ", "\0") for word in words)
        lines = textwrap.fill(unbroken, WIDTH, initial_indent="    ", subsequent_indent="    ")
        text = f"{start}\n{lines}\n{end}".replace("\0", " ")
    return f"```pyi\n{text.replace('TransactionT', 'Transaction')}\n```"


def prose(thing: griffe.Object) -> Iterator[str]:
    for section in thing.docstring.parse(warnings=False) if thing.docstring else []:
        match section:
            case griffe.DocstringSectionText():
                yield in_python_words(section.value)
            case griffe.DocstringSectionParameters():
                yield table(("Argument", ""), [(f"`{row.name}`", row.description) for row in section.value])
            case griffe.DocstringSectionRaises():
                rows = [(f"`{str(row.annotation).strip('()')}`", row.description) for row in section.value]
                yield table(("Raises", "When"), rows)
            case _:
                raise ValueError(f"{thing.path}: no layout for a docstring section of {section.kind.value}")


def described_errors(errors: list[griffe.Class], package: griffe.Module) -> Iterator[str]:
    base = package["QuotaError"].final_target
    yield from described(base, package)
    yield "### Its subclasses"
    kinds = sorted((imported(each).status, each.name, each) for each in errors if each is not base)
    rows = [
        (f"`{name}`", f"`{imported(each).code}`", str(status), each.docstring.value)
        for status, name, each in kinds
    ]
    yield table(("Exception", "`code`", "`status`", ""), rows)


def table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        tidied = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
        return "| " + " | ".join(cell[:1].upper() + cell[1:] for cell in tidied) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)]) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(generated())
