<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" disabled="1" errors="0" time="0" timestamp="2026-12-26T01:42:54.768" name="AllTests">
  <testsuite name="Sums" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-26T01:42:54.768">
    <testcase name="Adds" file="sums.cc" line="5" status="run" result="completed" time="0" timestamp="2026-12-26T01:42:54.768" classname="Sums" />
    <testcase name="Breaks" file="sums.cc" line="6" status="run" result="completed" time="0" timestamp="2026-12-26T01:42:54.768" classname="Sums">
      <failure message="sums.cc:6&#x0A;Expected equality of these values:&#x0A;  mode&#x0A;    Which is: &quot;fail&quot;&#x0A;  &quot;pass&quot;" type=""><![CDATA[sums.cc:6
Expected equality of these values:
  mode
    Which is: "fail"
  "pass"]]></failure>
    </testcase>
    <testcase name="Waits" file="sums.cc" line="7" status="run" result="skipped" time="0" timestamp="2026-12-26T01:42:54.768" classname="Sums">
      <skipped message="sums.cc:7&#x0A;"><![CDATA[sums.cc:7
]]></skipped>
    </testcase>
    <testcase name="DISABLED_Rests" file="sums.cc" line="8" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Sums" />
  </testsuite>
</testsuites>
