"""Keeps a patch from forging its result: findings, and the strict rule."""
