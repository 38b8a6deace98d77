Feature: Sums
  Scenario: passes
    Given a sum

  Scenario: skips late
    Given a sum
    Given a sum
    Given a later sum

  Scenario: fails first
    Given a wrong sum
    Given a sum

  Scenario: fails after printing
    Given a loud sum
    Given a wrong sum

  Scenario: passes after printing
    Given a loud sum
    Given a sum
