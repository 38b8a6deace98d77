"""Statistics of plain numbers: rates and their intervals, paired tests, and the tests' power."""
