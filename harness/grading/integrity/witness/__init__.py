"""The witness: a program that starts with the tests' Python, before any code of the patch, and reports what it sees.

This package is copied into the container and runs there, on Python 3.6 or later. It shares a process with the tests
and the patch, which sets its rules:

- It imports only what is built into Python, and calls nothing that a test could have mocked.
- It defines no class, since `object.__subclasses__()` would lead to it. Its state is in its modules, which it hides.
- Whatever it leaves within reach is `opaque`.
"""
