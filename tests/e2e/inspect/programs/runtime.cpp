#include <hip/hiprtc.h>

int main() {
    const char *source = "__global__ void root(float *number) { *number = sqrtf(*number); }";
    const char *option = "--gpu-architecture=gfx90a";
    hiprtcProgram program;
    return hiprtcCreateProgram(&program, source, "root.hip", 0, nullptr, nullptr) ||
           hiprtcCompileProgram(program, 1, &option);
}
