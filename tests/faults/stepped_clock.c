/* Preloaded, it adds the seconds in OFFSET_FILE to the time of day. As when a machine's clock is set, the
   monotonic clocks go on undisturbed. So a test can step the portal's clock and leave the machine's alone. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *offset_s;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void load(void) {
    int file = open(OFFSET_FILE, O_RDONLY);
    offset_s = mmap(NULL, sizeof *offset_s, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = real_clock_gettime(clock, now);
    if (!failed && clock == CLOCK_REALTIME) now->tv_sec += *offset_s;
    return failed;
}
