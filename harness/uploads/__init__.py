"""Chooses which of a user's files go into an agent's box, and keeps secrets out of it."""
