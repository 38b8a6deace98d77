"""Apptainer's images: the shared folder, and how they get there. Start at store.py."""
