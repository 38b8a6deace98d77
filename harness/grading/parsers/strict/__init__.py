"""The strict reading of a log: what the tests really did, under the ids that the official parsers would give them."""
