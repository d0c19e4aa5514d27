/* Preloaded before the drm-shim, which runs nothing: marks RADV's trace buffer as full, the way the GPU would,
 * unless it has at least TRACE_NEEDS bytes for each shader engine. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ENGINES = 4, STATUS_PAGE = 4096, UNIT = 32, MIB = 1 << 20 };

void* mmap64(void* address, size_t size, int protection, int flags, int file, off64_t offset) {
    __typeof__(mmap64)* next = dlsym(RTLD_NEXT, "mmap64");
    uint32_t* memory = next(address, size, protection, flags, file, offset);
    const size_t each = size / MIB * MIB / ENGINES;
    const char* needs = getenv("TRACE_NEEDS");
    const int is_trace_buffer = file >= 0 && each >= MIB && size == each * ENGINES + STATUS_PAGE;
    if (memory != MAP_FAILED && is_trace_buffer && needs != NULL && each < strtoull(needs, NULL, 10)) {
        memory[0] = (each - UNIT) / UNIT;
    }
    return memory;
}
