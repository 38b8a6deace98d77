#include <gtest/gtest.h>

const std::string mode = getenv("MODE");

TEST(Sums, Adds) { EXPECT_EQ(1 + 1, 2); }
TEST(Sums, Breaks) { if (mode == "crash") abort(); EXPECT_EQ(mode, "pass"); }
TEST(Sums, Waits) { GTEST_SKIP(); }
TEST(Sums, DISABLED_Rests) {}
