"""Builds images from recipes and Dockerfiles. `recipe.py` is the way in."""
