"""`harness report`: one run's figures, in each output format."""
