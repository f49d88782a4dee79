add_test(passes app)
add_test(fails sh -c "echo wrong answer; exit 1")
# With no environment it is not watched, and so has no stack, which would differ between machines.
add_test(crashes env -i sh -c "ulimit -c 0; kill -SEGV $$")
add_test(skips sh -c "exit 77")
add_test(leaks ../leaks)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
