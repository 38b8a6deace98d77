"""What code runs on: pulled, built and pinned images."""
