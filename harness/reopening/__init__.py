"""Finds again what a stored run was made of, for `shell`, `submit` and the viewer."""
