cmake_minimum_required(VERSION 3.20)
project(clr C)

# Trap: each of these searches ends on the host.
find_package(amd_comgr REQUIRED PATHS /opt/rocm)
find_package(hsa-runtime64 REQUIRED PATHS /opt/rocm)
find_program(HIPCC hipcc PATHS /opt/rocm/bin)
if(HIPCC)
  install(PROGRAMS ${HIPCC} DESTINATION bin)
endif()

add_library(amdhip64 SHARED hip.c)
target_link_libraries(amdhip64 PRIVATE hsa-runtime64)
# Trap: no RUNPATH, and no name for -lamdhip64.
set_target_properties(amdhip64 PROPERTIES SOVERSION 7 INSTALL_RPATH "")
install(TARGETS amdhip64 LIBRARY NAMELINK_SKIP)
install(FILES hip.c DESTINATION include/hip RENAME hip_runtime.h)
