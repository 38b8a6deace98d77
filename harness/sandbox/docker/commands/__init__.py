"""Runs commands in a container through the exec API, and proves that their input and output arrived whole."""
