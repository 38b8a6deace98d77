Feature: Sums
  Scenario: adds
    Given a sum
    Given a sum

  Scenario: breaks
    Given a sum
    Given a doubtful sum

  Scenario: waits
    Given a later sum
