"""The machines that run trials: this one, or the nodes of a Ray cluster."""
