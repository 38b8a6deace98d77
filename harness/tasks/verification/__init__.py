"""How a task is verified, and what a verifier is given. Start at kinds.py."""
