add_test(sums ./sums --gtest_filter=*Flaky)
