// Stands in for NVIDIA's library: a hot GPU that its driver slows down.
#include <string.h>

static int gpu;

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
    *device = &gpu;
    return strlen(uuid) != 40 || strncmp(uuid, "GPU-", 4) != 0;
}

int nvmlDeviceGetClockInfo(void* device, int type, unsigned* megahertz) {
    *megahertz = type == 2 ? 2619 : 1410;
    return device != &gpu;
}

int nvmlDeviceGetTemperature(void* device, int sensor, unsigned* degrees) {
    *degrees = 88;
    return device != &gpu || sensor != 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, unsigned long long* reasons) {
    *reasons = 0x20;
    return device != &gpu;
}
