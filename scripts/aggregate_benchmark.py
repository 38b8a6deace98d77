#!/usr/bin/env python3
"""skill-forge's spelling of `harness aggregate`: aggregate_benchmark.py WORKSPACE/iteration-N --skill-name NAME"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    # In a checkout, `python` is often not the interpreter that `make` installed into.
    checkout = Path(__file__).resolve().parent.parent / ".venv" / "bin" / "python"
    installed = find_spec("harness") and find_spec("pandas")
    python = str(checkout) if checkout.exists() and not installed else sys.executable
    os.execv(python, [python, "-m", "harness", "aggregate", *sys.argv[1:]])
