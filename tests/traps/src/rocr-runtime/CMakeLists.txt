cmake_minimum_required(VERSION 3.20)
project(rocr-runtime C)

# Trap: linked if the host has it.
find_package(rocprofiler-register QUIET PATHS /opt/rocm)

# Trap: the device libraries are looked for in ROCM_PATH, and else in /opt/rocm.
set(rocm "$ENV{ROCM_PATH}")
if(NOT rocm)
  set(rocm /opt/rocm)
endif()
find_program(CLANG clang REQUIRED)
add_custom_target(blit ALL
  ${CLANG} -target amdgcn-amd-amdhsa -mcpu=gfx90a --rocm-path=${rocm} -S -emit-llvm ${CMAKE_SOURCE_DIR}/blit.cl)

add_library(hsa-runtime64 SHARED hsa.c)
set_target_properties(hsa-runtime64 PROPERTIES SOVERSION 1)
install(TARGETS hsa-runtime64 EXPORT hsa-runtime64-config)
install(EXPORT hsa-runtime64-config DESTINATION lib/cmake/hsa-runtime64)
