require "test/unit"
$stdout.sync = true

class A < Test::Unit::TestCase
  test("passes glued") { print "first\nsecond" }
  test("passes with a notice") { notify "look" }
  test("fails after a dot") { puts "."; flunk "\n  test: never runs:\t.: (0.1)" }
  test("errs") { print "Error: none"; raise "no" }
  test("skips") { pend }
  test("shared") { flunk }
end

class B < Test::Unit::TestCase
  test("shared") {}
end
