<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="Sample\SumsTest" file="/testbed/phpunit/SumsTest.php" tests="3" assertions="2" errors="0" warnings="0" failures="1" skipped="1" time="0.004732">
    <testcase name="testAdds" class="Sample\SumsTest" classname="Sample.SumsTest" file="/testbed/phpunit/SumsTest.php" line="6" assertions="1" time="0.001705"/>
    <testcase name="testBreaks" class="Sample\SumsTest" classname="Sample.SumsTest" file="/testbed/phpunit/SumsTest.php" line="7" assertions="1" time="0.002758">
      <failure type="PHPUnit\Framework\ExpectationFailedException">Sample\SumsTest::testBreaks
Failed asserting that two strings are identical.
--- Expected
+++ Actual
@@ @@
-'pass'
+'fail'

/testbed/phpunit/SumsTest.php:7</failure>
    </testcase>
    <testcase name="testWaits" class="Sample\SumsTest" classname="Sample.SumsTest" file="/testbed/phpunit/SumsTest.php" line="8" assertions="0" time="0.000269">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>
