cmake_minimum_required(VERSION 3.20)
project(spirv-adapter C CXX)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wextra)
find_package(LLVM REQUIRED CONFIG)
find_package(Python3 REQUIRED)

# Debian built Khronos' library for glibc 2.38. The copy runs on older ones.
set(khronos ${CMAKE_BINARY_DIR}/libLLVMSPIRVLib.so.20.1)
file(GLOB_RECURSE original ${KHRONOS_LIBRARY}/libLLVMSPIRVLib.so.20.1)
execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_SOURCE_DIR}/older_glibc.py ${original} ${khronos}
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY ${KHRONOS_HEADERS}/include/LLVMSPIRVLib/ DESTINATION khronos)

# comgr and clang look for the names of AMD's translator.
add_library(LLVMSPIRVAMDLib SHARED address_spaces.cpp atomics.cpp from_spirv.cpp to_spirv.cpp)
target_include_directories(LLVMSPIRVAMDLib SYSTEM PUBLIC ${CMAKE_BINARY_DIR} ${LLVM_INCLUDE_DIRS})
target_link_libraries(LLVMSPIRVAMDLib PUBLIC ${khronos} LLVM)
add_executable(amd-llvm-spirv main.cpp)
target_link_libraries(amd-llvm-spirv LLVMSPIRVAMDLib)

install(TARGETS LLVMSPIRVAMDLib amd-llvm-spirv)
install(FILES ${khronos} DESTINATION lib)
install(FILES LLVMSPIRVLib.h from_spirv.h DESTINATION include/LLVMSPIRVLib)
install(DIRECTORY ${CMAKE_BINARY_DIR}/khronos DESTINATION include/LLVMSPIRVLib)

enable_testing()
file(GLOB modules CONFIGURE_DEPENDS tests/*.ll)
foreach(module ${modules})
  cmake_path(GET module STEM name)
  add_test(NAME ${name} COMMAND ${CMAKE_SOURCE_DIR}/tests/round-trip ${module})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "TRANSLATOR=$<TARGET_FILE:amd-llvm-spirv>;LLVM_BIN=${LLVM_TOOLS_BINARY_DIR}")
endforeach()
