<testsuite name="Mocha Tests" tests="3" failures="0" errors="1" skipped="1" timestamp="Sat, 26 Dec 2026 01:42:38 GMT" time="0.015">
<testcase classname="sums" name="adds" time="0"/>
<testcase classname="sums" name="breaks" time="0"><failure>&#x1B;[31mwrong sum&#x1B;[0m
Error: &#x1B;[31mwrong sum&#x1B;[0m
    at Context.&#x3C;anonymous&#x3E; (sums.js:5:44)
    at callFn (node_modules/mocha/lib/runnable.js:366:21)
    at Runnable.run (node_modules/mocha/lib/runnable.js:354:5)
    at Runner.runTest (node_modules/mocha/lib/runner.js:666:10)
    at node_modules/mocha/lib/runner.js:789:12
    at next (node_modules/mocha/lib/runner.js:581:14)
    at node_modules/mocha/lib/runner.js:591:7
    at next (node_modules/mocha/lib/runner.js:474:14)
    at Immediate._onImmediate (node_modules/mocha/lib/runner.js:559:5)
    at process.processImmediate (node:internal/timers:483:21)</failure></testcase>
<testcase classname="sums" name="waits" time="0"><skipped/></testcase>
</testsuite>
