"""Turn a test runner's output into test ids and outcomes."""
