"""skill-forge's report of an iteration: benchmark.json and benchmark.md."""
