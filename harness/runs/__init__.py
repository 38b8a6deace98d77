"""A planned grid of trials, and its folder."""
