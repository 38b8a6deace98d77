"""The jobs that read finished runs, or make one of another tool's results."""
