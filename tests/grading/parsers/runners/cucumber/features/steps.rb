# Jekyll's suite names each scenario before its dots in this way.
Before { |scenario| $stdout.print "\n#{scenario.location}  Scenario: #{scenario.name} " }

Given("a sum") {}
Given("a doubtful sum") { exit!(2) if ENV["MODE"] == "crash"; raise "wrong sum" if ENV["MODE"] == "fail" }
Given("a later sum") { pending }
