# shellcheck shell=bash
set -e
rm -rf decoy; mkdir -p decoy; cd first
find . -type d -printf '../decoy/%p\0' | xargs -0 mkdir -p
find . -type l -exec cp -P --parents -t ../decoy {} +
mkdir -p ../decoy/lib/cmake/{llvm,clang,lld,rocprofiler-register} ../decoy/share/rocm/cmake
cd ../decoy
echo 'int decoy;' | cc -shared -fPIC -xc - -o /tmp/decoy.so
{ cd ../first; find . -type f
  printf './%s\n' lib/cmake/{llvm/LLVM,clang/Clang,lld/LLD}Config.cmake share/rocm/cmake/ROCMConfig.cmake \
    lib/cmake/rocprofiler-register/rocprofiler-register-config.cmake bin/{clang-format,rocm_agent_enumerator}
} | while read -r file; do
    case $file in
        ./share/stage/*) ;;
        ./share/hip/version) printf 'HIP_VERSION_%s=9\n' MAJOR MINOR PATCH > "$file" ;;
        *.cmake) echo 'message(FATAL_ERROR decoy)' > "$file" ;;
        ./bin/*) printf '#!/bin/sh\necho decoy >&2; exit 1\n' > "$file"; chmod +x "$file" ;;
        *.so | *.so.*) cp /tmp/decoy.so "$file" ;;
        *) echo '#error decoy' > "$file" ;;
    esac
done
