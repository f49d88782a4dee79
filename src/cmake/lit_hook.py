"""Hands stage's watch on to lit's tests. It is loaded as `sitecustomize`.

lit gives a test only the variables on a fixed list, and LD_AUDIT is not among them.
"""

from __future__ import annotations

import os
import sys
from typing import Any


def own(names: list[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


WATCH = own(["LD_AUDIT", "STAGE_WATCH"])
# A suite's configuration may set these otherwise.
DEFAULTS = own(os.environ.get("STAGE_LIT_VARIABLES", "").split(":"))
# `stage test` starts one lit for each test, and has given that an identity.
IDENTITY = DEFAULTS.get("STAGE_TEST_ID")


def title(test: Any) -> str:
    """The test's class and name, as lit's JUnit report has them."""
    suite = test.suite.config.name.replace(".", "-")
    folder = "/".join(test.path_in_suite[:-1]).replace(".", "_")
    return f"{suite}.{folder or suite}/{test.path_in_suite[-1]}"


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and IDENTITY and arguments[1] == "w":
        # A lit that starts while another writes this file fails on half a line.
        if str(arguments[0]).endswith(".lit_test_times.txt"):
            raise PermissionError(arguments[0])
    if event != "subprocess.Popen" or not isinstance(arguments[3], dict):
        return
    frame = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == "lit.worker" and "test" in frame.f_locals:
            variables = arguments[3]
            variables.update({**DEFAULTS, **variables, **WATCH})
            variables["STAGE_TEST_ID"] = IDENTITY or title(frame.f_locals["test"])
            return
        frame = frame.f_back


def complete_listing(frame: Any, _event: str, _argument: Any) -> None:
    """Makes `--show-tests` obey lit's filters, and name the lock of each test in a group."""
    if frame.f_code.co_name != "print_discovered":
        return
    sys.settrace(None)
    main, tests = frame.f_back.f_locals, frame.f_locals["tests"]
    options, sizes = main["opts"], main["lit_config"].parallelism_groups
    if options.shard or options.max_tests:
        sys.exit("lit's shards and --max-tests do not apply; use --shard or --only of stage test")
    left_out = getattr(options, "filter_out", None)
    tests[:] = [
        test
        for test in tests
        if (not options.filter or options.filter.search(test.getFullName()))
        and not (left_out and left_out.search(test.getFullName()))
    ]
    if not tests:
        sys.exit("did not discover any tests that the filters leave")
    for index, test in enumerate(tests):
        group = test.config.parallelism_group
        group = group(test) if callable(group) else group
        if sizes.get(group):
            print(f"stage-lock\t{group} {index % sizes[group]}\t{test.getFullName()}")


if os.environ.pop("STAGE_LIT_LISTING", None):
    sys.settrace(complete_listing)
if hasattr(sys, "addaudithook"):
    sys.addaudithook(audit)
