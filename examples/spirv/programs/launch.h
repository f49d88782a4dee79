// These programs show that code is translated, compiled and launched. They check no numbers.
#pragma once
#include <cstdio>
#include <hip/hip_runtime.h>

/// 4,096 zeros on the GPU. A failure shows in `finish`.
template <class T> T *buffer() {
  T *memory = nullptr;
  if (hipMalloc(&memory, 4096 * sizeof(T)) == hipSuccess)
    (void)hipMemset(memory, 0, 4096 * sizeof(T));
  return memory;
}

/// Prints HIP's status, and returns the exit code.
inline int finish() {
  hipError_t launch = hipGetLastError(), sync = hipDeviceSynchronize();
  std::printf("launch: %s, sync: %s\n", hipGetErrorName(launch), hipGetErrorName(sync));
  return launch != hipSuccess || sync != hipSuccess;
}
