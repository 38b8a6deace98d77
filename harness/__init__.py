"""Grade coding agents the SWE-bench way."""

__version__ = "0.1.0"
