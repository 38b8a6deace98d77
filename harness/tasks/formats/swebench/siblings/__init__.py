"""The sets that grew out of SWE-bench. Their rows come in the same files, and each has its own commands and rule."""
