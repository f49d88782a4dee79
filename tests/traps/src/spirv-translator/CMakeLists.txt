cmake_minimum_required(VERSION 3.20)
project(spirv-translator NONE)

# Trap: this is not the name that comgr starts.
file(WRITE ${CMAKE_BINARY_DIR}/llvm-spirv "#!/bin/sh\n")
install(PROGRAMS ${CMAKE_BINARY_DIR}/llvm-spirv DESTINATION bin)
