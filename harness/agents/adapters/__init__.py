"""The agents that a config can name."""
