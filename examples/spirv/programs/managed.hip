// A managed variable.
#include "launch.h"
__managed__ int total = 1;

__global__ void add() { total += 2; }

int main() {
  add<<<1, 1>>>();
  return finish();
}
