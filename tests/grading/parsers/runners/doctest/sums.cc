#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

const std::string mode = getenv("MODE");

TEST_CASE("sums") {
    SUBCASE("adds") { CHECK(1 + 1 == 2); }
    SUBCASE("outer") {
        SUBCASE("breaks") { if (mode == "crash") _Exit(2); CHECK(mode == "pass"); }
    }
}
TEST_CASE("waits" * doctest::skip()) { SUBCASE("later") {} }
