// Inline assembly.
#include "launch.h"

__global__ void assembly(int *v) {
  int x;
  asm volatile("v_mov_b32 %0, 7" : "=v"(x));
  *v = x;
}

int main() {
  assembly<<<1, 1>>>(buffer<int>());
  return finish();
}
