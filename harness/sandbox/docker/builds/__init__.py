"""Builds images from recipes and Dockerfiles."""
