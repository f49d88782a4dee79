cmake_minimum_required(VERSION 3.20)
project(llvm NONE)

foreach(name clang clang++)
  file(WRITE ${CMAKE_BINARY_DIR}/${name} "#!/bin/sh\nexec /usr/lib/llvm-15/bin/${name} \"$@\"\n")
  install(PROGRAMS ${CMAKE_BINARY_DIR}/${name} DESTINATION bin)
endforeach()
