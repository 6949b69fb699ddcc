/* The stand-in for NVML with three GPUs, whose minor numbers are not their indices. */
#include "../../backends/nvml_stand_in.c"

__attribute__((constructor)) static void install_three(void) {
    int minors[] = {2, 0, 1};
    for (int index = 0; index < 3; index++) gpus[gpu_count++] = (Gpu){.serial = minors[index], .bus = index, .busy = 80};
}
