/* Stands in for libnvidia-ml.so.1 under the real pynvml. Tests set its variables through ctypes.
 * It checks our use of pynvml, not the behaviour of NVIDIA's driver. */
#include <stdio.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, MOST_GPUS = 4 };

typedef struct { int serial, handle_error, processes_error; unsigned pid, pid_answers_left; int busy; } Gpu;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu_instance, compute_instance; } Process;

Gpu gpus[MOST_GPUS];
int gpu_count, init_error, open_handles;

int nvmlInitWithFlags(unsigned flags) { open_handles += !init_error; return init_error; }
int nvmlShutdown(void) { open_handles--; return SUCCESS; }
const char *nvmlErrorString(int error) { return "Stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = gpu_count; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    *gpu = &gpus[index];
    return gpus[index].handle_error;
}

int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "GPU-%d", gpu->serial);
    return SUCCESS;
}

int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "Stand-in H100");
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *processes) {
    if (gpu->processes_error) return gpu->processes_error;
    *count = gpu->pid && gpu->pid_answers_left;
    if (!*count) return SUCCESS;
    if (!processes) return INSUFFICIENT_SIZE;
    gpu->pid_answers_left--;
    processes[0] = (Process){.pid = gpu->pid};
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, unsigned *rates) {
    rates[0] = gpu->busy;
    return gpu->busy < 0 ? NOT_SUPPORTED : SUCCESS;
}
