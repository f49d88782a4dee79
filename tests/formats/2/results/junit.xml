<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="suite" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="passes" name="passes" time="0.000"><system-out>Test command: /usr/bin/true&#10;</system-out></testcase>
    <testcase classname="fails" name="fails" time="0.000"><failure message="CTest says: Failed">Test command: /usr/bin/false&#10;</failure></testcase>
  </testsuite>
</testsuites>
