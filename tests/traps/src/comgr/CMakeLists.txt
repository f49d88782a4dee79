cmake_minimum_required(VERSION 3.20)
project(comgr C)

add_library(amd_comgr SHARED comgr.c)
set_target_properties(amd_comgr PROPERTIES SOVERSION 3)
# Trap: what GNUInstallDirs chooses on manylinux.
install(TARGETS amd_comgr EXPORT amd_comgr-config DESTINATION lib64)
install(EXPORT amd_comgr-config DESTINATION lib64/cmake/amd_comgr)
