Before { |scenario| $stdout.print "\n#{scenario.location}  Scenario: #{scenario.name} " }

Given("a sum") {}
Given("a loud sum") { $stdout.print "..\nloud" }
Given("a wrong sum") { raise "wrong sum" }
Given("a later sum") { pending }
