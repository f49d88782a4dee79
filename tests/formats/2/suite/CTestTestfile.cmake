add_test(passes true)
add_test(fails false)
