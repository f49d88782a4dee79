# Run under `stage run`, which puts the tree's clang and libraries first.
HIP = clang++ -c -fPIC -nogpuinc -nogpulib -fhip-new-launch-api --offload-arch=gfx90a --offload-arch=gfx1030

%.o: %.hip
	$(HIP) $< -o $@
fill: fill.o
	cc $< -lamdhip64 -Wl,-rpath,$(ROCM_PATH)/lib -o $@
_gpu.abi3.so: extension.o
	cc -shared $< -lamdhip64 -o $@
