"""What the tests really did, under the ids that the official parsers would give them."""
