"""Who writes the patch."""
