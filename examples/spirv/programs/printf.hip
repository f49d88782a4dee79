// printf on the device.
#include "launch.h"

__global__ void hello(float x) {
  printf("thread %u of block %u: %s %f\n", threadIdx.x, blockIdx.x, "hello", x);
}

int main() {
  hello<<<2, 2>>>(1.5f);
  return finish();
}
