"""Reads the code in a patch: what it defines, what it uses, and the strings that it holds. Start at needs.py."""
