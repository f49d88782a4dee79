kernel void blit(global int *to, global const int *from) { *to = *from; }
