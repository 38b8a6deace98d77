TESTS = passes skips xfails xpasses errs
XFAIL_TESTS = xfails xpasses
LOG_COMPILER = sh
