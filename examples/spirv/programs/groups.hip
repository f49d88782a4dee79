// Cooperative groups. HIP 6.4's header refuses SPIR-V.
#include "launch.h"
#include <hip/hip_cooperative_groups.h>
namespace cg = cooperative_groups;

__global__ void groups(int *v) {
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  v[block.thread_rank()] = tile.shfl_down(v[0], 1);
  block.sync();
}

int main() {
  groups<<<1, 64>>>(buffer<int>());
  return finish();
}
