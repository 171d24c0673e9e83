"""Writes the newest revision's frozen copy of every SQL function that differs from the revisions before it.

Changes to tables, types and views are written by hand, in that revision's files 1 to 8.
"""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GENERATED = "-- Written by scripts/freeze_revision.py.\n"
_STATEMENT = re.compile(
    r"^CREATE (?:OR REPLACE )?FUNCTION quota\.(?P<name>\w+)(?P<definition>\(.*?\$\$.*?\$\$;)"
    r"|^DROP FUNCTION quota\.(?P<dropped>\w+);",
    re.DOTALL | re.MULTILINE,
)


def functions_in(files):
    """The definitions that stand, by name, once the files have run in order."""
    definitions = {}
    for file in files:
        for statement in _STATEMENT.finditer(file.read_text(encoding="utf-8")):
            if statement["dropped"]:
                del definitions[statement["dropped"]]
            else:
                definitions[statement["name"]] = statement["definition"]
    return definitions


def signature(definition):
    return definition.partition("LANGUAGE")[0].split()


def frozen_files(root=ROOT):
    """The newest revision's folder, and the text of each generated file that it should have."""
    *earlier, newest = sorted(path for path in (root / "alembic/versions").glob("[0-9]*") if path.is_dir())
    before = functions_in(file for folder in earlier for file in sorted(folder.glob("*.sql")))
    files, current = {}, {}
    for folder in sorted([*root.glob("ledger/*/*/sql"), *root.glob("api/*/sql")]):
        functions = functions_in(sorted(folder.glob("*.sql")))
        current |= functions
        files[f"9_{folder.parent.name}_functions.sql"] = [
            f"\nCREATE OR REPLACE FUNCTION quota.{name}{definition}\n"
            for name, definition in functions.items()
            if before.get(name) != definition
        ]
    # PostgreSQL cannot replace a function's arguments or result.
    files["0_dropped_functions.sql"] = [
        f"DROP FUNCTION quota.{name};\n"
        for name, definition in sorted(before.items())
        if signature(definition) != signature(current.get(name, ""))
    ]
    return newest, {name: GENERATED + "".join(statements) for name, statements in files.items() if statements}


def main():
    folder, files = frozen_files()
    for stale in folder.glob("*_functions.sql"):
        stale.unlink()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
        print(folder.relative_to(ROOT) / name)


if __name__ == "__main__":
    main()
