"""The jobs that check a set, and no arm: `harness validate` and `harness audit`."""
