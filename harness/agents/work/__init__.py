"""Takes an agent's work from its box: a patch, or the files of an eval's workspace."""
