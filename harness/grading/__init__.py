"""What happened when a patch met its tests."""
