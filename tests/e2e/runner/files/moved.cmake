cmake_minimum_required(VERSION 3.21)
project(moved CXX)
enable_testing()

add_library(helper SHARED helper.cpp)
add_executable(reads reads.cpp)
target_link_libraries(reads helper amdhip64)

add_test(NAME right COMMAND reads ${CMAKE_SOURCE_DIR}/data)
add_test(NAME wrong COMMAND reads ${CMAKE_SOURCE_DIR}/absent)

file(WRITE ${CMAKE_BINARY_DIR}/wrapper.sh "exec ${CMAKE_BINARY_DIR}/reads $DATA")
add_test(NAME wrapped COMMAND sh wrapper.sh)
set_tests_properties(wrapped PROPERTIES ENVIRONMENT DATA=${CMAKE_SOURCE_DIR}/data)

add_test(NAME prepare COMMAND touch prepared)
add_test(NAME prepared COMMAND reads ${CMAKE_BINARY_DIR}/prepared)
set_tests_properties(prepare PROPERTIES FIXTURES_SETUP ready)
set_tests_properties(prepared PROPERTIES FIXTURES_REQUIRED ready)
