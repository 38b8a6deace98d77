"""Runs a patch in a fresh container: prepare, apply, install, test."""
