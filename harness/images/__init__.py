"""Names, pulls, pins and evicts images, on any back end. `supply.py` is the way in."""
