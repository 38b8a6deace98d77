"""The witness: a program that starts with the tests' Python, before any code of the patch, and reports what it sees.

This package is copied into the container and runs there, on Python 3.6 or later. It shares a process with the tests
and the patch, which sets its rules:

- It imports only what is built into Python, and calls nothing that a test could have mocked. So it binds such names at
  start-up, with `from ... import`, and each module calls `pin_builtins`.
- It defines no class, since `object.__subclasses__()` would lead to it. Its state is in its modules, which it hides.
- Whatever it leaves within reach is `opaque`.

In reading order:

    start         the entry point
    isolation     how it hides, and how it looks at an object without running its code
    channel       the config that comes in, and the records that go out
    origins       whose code a file is: a library's, the tests', the product's or the patch's
    audit_hook    reports a patch that reads the tests, walks frames or reaches into the interpreter
    framework     reports changes to the runner, its assertions and the test modules
    import_hook   swaps instrumented code into each test module once it is loaded
    instrument    compiles that code
    callbacks     what that code calls: one record for each run of a test
    probes        whether a comparison could have failed
    decoys        the wrong values with which that is tried
    profile_hook  finds the patch's comparisons that a check reaches indirectly
"""
