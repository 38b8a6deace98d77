require "minitest/autorun"
$stdout.sync = true
Minitest.after_run { puts "Sums#test_: it never runs.  = 0.00 s = ." }

class Sums < Minitest::Test
  def self.test_order = :alpha
  define_method("test_: it passes. Glued. ") { print "first\nx = F" }
  define_method("test_: it fails after a dot. ") { puts "0.00 s = ."; flunk }
  define_method("test_: it errs. ") { raise "no" }
  define_method("test_: it skips. ") { skip }
end
