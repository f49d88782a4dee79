cmake_minimum_required(VERSION 3.20)
project(device-libs NONE)

# The test puts real bitcode here.
install(DIRECTORY bitcode DESTINATION amdgcn)
