TESTS = adds breaks waits
LOG_COMPILER = sh
