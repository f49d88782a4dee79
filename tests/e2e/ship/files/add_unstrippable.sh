# shellcheck shell=bash
set -e
compile="clang-15 -g -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib kernel.cl"
$compile -o tree/lib/Kernels.so-000-gfx90a.hsaco
$compile -c -emit-llvm -o tree/lib/kernel.bc
cp tree/lib/Kernels.so-000-gfx90a.hsaco tree/lib/libkernels.so
clang-offload-bundler-15 -type=o -output=bundle -input=/dev/null -input=tree/lib/libkernels.so \
    -targets=host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx90a
{ cat tree/bin/app; echo a payload; } > tree/bin/installer; chmod +x tree/bin/installer
cc -g -c tmp/source.c -o tree/lib/app.o; ar rc tree/lib/libapp.a tree/lib/app.o
