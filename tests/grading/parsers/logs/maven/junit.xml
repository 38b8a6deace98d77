<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="SumsTest" time="1.61" tests="1" errors="0" skipped="0" failures="0">
  <properties>
  </properties>
  <testcase name="adds" classname="SumsTest" time="0.083"/>
</testsuite>
<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="SumsTest" time="0.522" tests="1" errors="0" skipped="1" failures="0">
  <properties>
  </properties>
  <testcase name="waits" classname="SumsTest" time="0">
    <skipped/>
  </testcase>
</testsuite>
<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="SumsTest" time="1.048" tests="1" errors="0" skipped="0" failures="1">
  <properties>
  </properties>
  <testcase name="breaks" classname="SumsTest" time="0.118">
    <failure message="expected:&lt;[pass]&gt; but was:&lt;[fail]&gt;" type="org.junit.ComparisonFailure"><![CDATA[org.junit.ComparisonFailure: expected:<[pass]> but was:<[fail]>
	at SumsTest.breaks(SumsTest.java:8)
]]></failure>
  </testcase>
</testsuite>
