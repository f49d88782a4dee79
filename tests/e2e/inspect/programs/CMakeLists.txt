# Both of CMake's ways to HIP: the package and the language.
cmake_minimum_required(VERSION 3.21)
project(kernel CXX HIP)

find_package(hip REQUIRED)
add_executable(by_package kernel.cpp)
target_link_libraries(by_package hip::device)

configure_file(kernel.cpp kernel.hip COPYONLY)
add_executable(by_language ${CMAKE_BINARY_DIR}/kernel.hip)
