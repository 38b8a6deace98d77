"""The commands. Each is a function that takes its flags, calls the package, prints, and returns an exit status.

A command imports what it calls inside its body, so that `harness --help` loads no pydantic, pandas or docker.
"""
