<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="2" tests="5" time="0.046" timestamp="2026-12-26T01:42:50.623664+00:00"><testcase classname="sums" name="test_adds[small]" time="0.001" /><testcase classname="sums" name="test_adds[very large]" time="0.000" /><testcase classname="sums" name="test_breaks" time="0.001"><failure message="AssertionError: assert 'fail' == 'pass'&#10;  &#10;  - pass&#10;  + fail">def test_breaks():
        if os.environ["MODE"] == "crash":
            os._exit(2)
&gt;       assert os.environ["MODE"] == "pass"
E       AssertionError: assert 'fail' == 'pass'
E         
E         - pass
E         + fail

sums.py:14: AssertionError</failure></testcase><testcase classname="sums" name="test_waits" time="0.000"><skipped type="pytest.skip" message="later">/testbed/pytest/sums.py:17: later</skipped></testcase><testcase classname="sums" name="test_is_known_to_fail" time="0.000"><skipped type="pytest.xfail" message="" /></testcase></testsuite></testsuites>