"""The formats that sets of tasks come in."""
