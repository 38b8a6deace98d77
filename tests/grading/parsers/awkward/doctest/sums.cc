#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
#include <iostream>

TEST_CASE("sums") {
    SUBCASE("passes & prints") { std::cout << "1 < 2 & more"; CHECK(true); }
    SUBCASE("passes with a warning") { WARN(false); }
    SUBCASE("shared") { SUBCASE("fails") { CHECK(false); } SUBCASE("passes") { CHECK(true); } }
    SUBCASE("throws") { CHECK(true); throw 1; }
}
