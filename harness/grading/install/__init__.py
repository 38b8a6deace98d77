"""A task's install step: whether a patch needs it again, and the script that runs it. Start at need.py."""
