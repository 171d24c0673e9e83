"""A script: installs the conda-forge package SPEC, and what it needs, into PREFIX."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path) -> None:
    cache = prefix.parent / "cache"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache / "packages", execute_link_scripts=False, show_progress=False
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # Rattler's errors have no common base.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    # Rattler's threads can crash an interpreter that is shutting down, so we leave without that step.
    os._exit(0)
