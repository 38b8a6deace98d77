"""Nights: agents run again and again in a workspace, and are held to a reference."""
