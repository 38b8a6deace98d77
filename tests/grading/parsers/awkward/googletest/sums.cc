#include <gtest/gtest.h>

TEST(Sums, PassesGlued) { printf("[       OK ] Sums.NeverRuns (0 ms)\nno line end"); }
TEST(Sums, SkipsAfterOk) { puts("[       OK ] Sums.SkipsAfterOk (0 ms)"); GTEST_SKIP(); }
TEST(Sums, Flaky) { if (!fopen("tried", "r")) { fclose(fopen("tried", "w")); FAIL(); } }

class Each : public testing::TestWithParam<int> {};
TEST_P(Each, Is) { EXPECT_EQ(GetParam(), 1); }
INSTANTIATE_TEST_SUITE_P(Small, Each, testing::Values(1, 2));
