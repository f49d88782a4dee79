// assert, malloc and memcpy on the device.
#include "launch.h"
#include <cassert>

__global__ void runtime(int *v, int n) {
  assert(n > 0);
  int *p = (int *)malloc(n * sizeof(int));
  memset(p, 0, n * sizeof(int));
  memcpy(v, p, n * sizeof(int));
  free(p);
}

int main() {
  runtime<<<1, 1>>>(buffer<int>(), 4);
  return finish();
}
