"""Writes the methods of `Ledger` from those of `AsyncLedger`, by taking the awaiting out.

Both are then plain source, which editors and documentation tools can read.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
CLIENT = ROOT / "ledger/quota_ledger/client"

REPLACEMENTS = {
    r"\basync (def|with|for)\b": r"\1",
    r"\bawait ": "",
    r"\bAsyncGenerator\[(\w+), None\]": r"Generator[\1, None, None]",
    r"\bAsync(?=[A-Z])": "",
    r"\basynccontextmanager\b": "contextmanager",
    r"\bclient\.asynchronous\b": "client.blocking",
}


def generated() -> dict[Path, str]:
    """What each file of `client/blocking` should hold."""
    files = {}
    for source in sorted((CLIENT / "asynchronous").glob("[a-z]*.py")):
        text = source.read_text()
        for pattern, replacement in REPLACEMENTS.items():
            text = re.sub(pattern, replacement, text)
        text = (
            f"# Written by scripts/generate_blocking.py: edit ../asynchronous/{source.name} instead.\n{text}"
        )
        target = CLIENT / "blocking" / source.name
        for tidy in (["check", "--select=I", "--fix-only"], ["format"]):
            ruff = [sys.executable, "-m", "ruff", *tidy, "--quiet", f"--stdin-filename={target}"]
            text = subprocess.run(
                ruff, input=text, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
            ).stdout
        files[target] = text
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
