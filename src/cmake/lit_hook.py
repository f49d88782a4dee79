"""Hands stage's watch on to lit's tests. It is loaded as `sitecustomize`.

lit gives a test only the variables on a fixed list, and LD_AUDIT is not among them.
"""

import os
import sys

PASSED_ON = {name: os.environ[name] for name in ("LD_AUDIT", "STAGE_WATCH") if name in os.environ}


def title(test):
    """The test's class and name, as lit's JUnit report has them."""
    suite = test.suite.config.name.replace(".", "-")
    folder = "/".join(test.path_in_suite[:-1]).replace(".", "_")
    return f"{suite}.{folder or suite}/{test.path_in_suite[-1]}"


def before_start(event, arguments):
    if event != "subprocess.Popen" or not isinstance(arguments[3], dict):
        return
    frame = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == "lit.worker" and "test" in frame.f_locals:
            arguments[3].update(PASSED_ON, STAGE_TEST_ID=title(frame.f_locals["test"]))
            return
        frame = frame.f_back


if hasattr(sys, "addaudithook"):
    sys.addaudithook(before_start)
