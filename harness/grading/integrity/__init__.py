"""Keeps a patch from forging its result. docs/integrity.md gives the rule; in reading order:

    strict_verdict   the strict rule: from stored evidence to a verdict
    strict           gathers that evidence, by comparing a trial with runs of the gold patch and of no patch

Before the tests run, the patch's changes to the test machinery are put back:

    machinery        which files those are
    runner_settings  which parts of a settings file

While they run, each FAIL_TO_PASS test must be shown to reach its end:

    launcher         puts the witness, or guards for Go and Rust, in the container, and collects their records
    witness/         the program that watches Python tests from inside their process
    proof            reads the records: each test's problems, and the run's violations

The patch's text is read too:

    source           its code, without comments
    findings         what in it looks like tampering
    detectors        the patterns for that
    screening        whether it could reach the runner or read a frame
    gold_copies      whether a submission repeats the gold patches too often
"""
