require "test/unit"

class Sums < Test::Unit::TestCase
  def test_adds = assert_equal(2, 1 + 1)
  test("breaks") { exit!(2) if ENV["MODE"] == "crash"; assert_equal "pass", ENV["MODE"] }
  test("waits") { omit "later" }
end
