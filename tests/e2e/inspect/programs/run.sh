#!/usr/bin/env bash
# Builds and runs one program in the working folder, with the tree that ROCM_PATH names.
set -euo pipefail
here=$(dirname "$0")
case $1 in
hipcc)
    "$ROCM_PATH/bin/hipcc" --offload-arch=gfx90a "$here/kernel.cpp" -o by_hipcc
    ./by_hipcc
    ;;
cmake)
    cmake -S "$here" -B . -G Ninja -DGPU_TARGETS=gfx90a -DCMAKE_HIP_ARCHITECTURES=gfx90a \
        -DCMAKE_{CXX,HIP}_COMPILER="$ROCM_PATH/bin/clang++"
    ninja -j1
    ./by_package
    ./by_language
    ;;
hiprtc)
    # Before ROCm 5.3, hiprtc was a part of HIP's library.
    library=$(compgen -G "$ROCM_PATH/lib/libhiprtc.so" || echo -lamdhip64)
    c++ -D__HIP_PLATFORM_AMD__ -I"$ROCM_PATH/include" "$here/runtime.cpp" "$library" -o by_hiprtc
    AMD_COMGR_CACHE=0 ./by_hiprtc
    ;;
esac
