"""Installs a Python that Debian does not ship, from conda-forge: conda_python.py VERSION PREFIX."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(version: str, prefix: str) -> None:
    wanted = [f"python {version}.*", "pip", "setuptools"]
    records = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
# rattler's threads can crash an interpreter that is shutting down.
os._exit(0)
