require "minitest/autorun"
$stdout.sync = true

class Sums < Minitest::Test
  def self.test_order = :alpha
  define_method("test_: it adds. ") { assert_equal 2, 1 + 1 }
  define_method("test_: it breaks. ") { exit!(2) if ENV["MODE"] == "crash"; assert_equal "pass", ENV["MODE"] }
  define_method("test_: it waits. ") { skip "later" }
end
