"""A run folder's files, and the verdict cache."""
