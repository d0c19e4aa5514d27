// Mimics libcuda.so.1, and the functions of CUPTI that need a GPU. All others are the real library's.
// MIMIC_CHIP names the chip, MIMIC_UUID gives its UUID in hexadecimal, and MIMIC_FAULT what goes wrong.
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#define FUNCTION(name, Params)                                                    \
    static CUptiResult mimic_##name(Params& p);                                   \
    extern "C" CUptiResult name(Params* p) {                                      \
        const bool is_valid = p->structSize == Params##_STRUCT_SIZE && !p->pPriv; \
        return is_valid ? mimic_##name(*p) : CUPTI_ERROR_INVALID_PARAMETER;       \
    }                                                                             \
    static CUptiResult mimic_##name([[maybe_unused]] Params& p)

namespace {

struct Sample {
    uint64_t start;
    uint64_t end;
    double activity;
};

struct Sampler {
    bool is_enabled = false;
    bool has_image = false;
    bool is_started = false;
    bool is_replay = false;
    uint64_t interval = 0;
    uint64_t until = 0;
    size_t room = 0;
    std::vector<Sample> samples;
} sampler;
int sessions = 0;

std::string variable(const char* name) {
    return getenv(name) ? getenv(name) : "";
}

bool has_fault(const char* fault) {
    return variable("MIMIC_FAULT") == fault;
}

uint64_t now() {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Samples reach back to this, so they cover a program however late a busy machine reads them.
const uint64_t loaded = now();

CUptiResult only_if(bool condition) {
    return condition ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

// While the GPU is fully active: percentages, and counts for each microsecond.
double level(const std::string& metric) {
    static const std::pair<const char*, double> levels[] = {
        {"gr__cycles_active", 100},
        {"dram__bytes_read", 1000},
        {"dram__bytes_write", 250},
        {"dram__throughput", 60},
        {"l1tex__t_sectors.", 40},
        {"lookup_hit", 30},
        {"lookup_miss", 10},
        {"bank_conflicts", 7},
        {"sm__cycles_active", 80},
        {"warps_active_real", 0},
        {"warps_active.avg", 20},
        {"warps_active.sum", 200},
        {"long_scoreboard", 120},
        {"stalled", 10},
        {"tensor", 5},
    };
    for (const auto& [part, value] : levels) {
        if (metric.find(part) != std::string::npos) return value;
    }
    return 30;
}

void add(uint64_t length, double activity) {
    sampler.samples.push_back({sampler.until, sampler.until + length, activity});
    sampler.until += length;
}

}  // namespace

extern "C" {
int cuInit(unsigned) {
    return 0;
}
int cuDriverGetVersion(int* version) {
    *version = has_fault("old-driver") ? 12080 : 13000;
    return 0;
}
int cuDeviceGetCount(int* count) {
    *count = has_fault("other-gpu") ? 2 : 1;
    return 0;
}
int cuDeviceGet(int* device, int index) {
    *device = index;
    return 0;
}
int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
    for (int at = 0; at < 16; at++) sscanf(getenv("MIMIC_UUID") + 2 * at, "%2hhx", uuid + at);
    uuid[0] += has_fault("other-gpu") && device == 0;
    return 0;
}
}

FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params) {
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params) {
    p.pChipName = getenv("MIMIC_CHIP");
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params) {
    return has_fault("denied") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params) {
    if (sampler.is_enabled || has_fault("busy")) return CUPTI_ERROR_INVALID_OPERATION;
    sampler = {.is_enabled = true};
    sessions++;
    p.pPmSamplingObject = reinterpret_cast<CUpti_PmSampling_Object*>(&sampler);
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params) {
    return only_if(std::exchange(sampler.is_enabled, false) && !sampler.is_started);
}

FUNCTION(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params) {
    CUpti_Profiler_Host_GetNumOfPasses_Params passes = {CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, nullptr,
                                                        p.configSize, const_cast<uint8_t*>(p.pConfig)};
    if (cuptiProfilerHostGetNumOfPasses(&passes) || passes.numOfPasses != 1) return CUPTI_ERROR_NOT_SUPPORTED;
    const bool by_time = p.triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    if (by_time == (variable("MIMIC_CHIP") == "TU104")) return CUPTI_ERROR_NOT_SUPPORTED;
    sampler.interval = p.samplingInterval;
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params) {
    sampler.is_replay = std::string(p.pMetricNames[0]).starts_with("gr__");
    sampler.room = p.counterDataSize = p.maxSamples;
    return only_if(sampler.interval);
}

FUNCTION(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params) {
    sampler.samples.clear();
    sampler.has_image = true;
    memset(p.pCounterData, 1, p.counterDataSize);
    return only_if(p.counterDataSize == sampler.room);
}

FUNCTION(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params) {
    return only_if(sampler.has_image && !std::exchange(sampler.is_started, true));
}

FUNCTION(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params) {
    return only_if(std::exchange(sampler.is_started, false));
}

FUNCTION(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params) {
    if (has_fault("crash")) abort();
    if (has_fault("overflow") && sessions == 1) return CUPTI_ERROR_OUT_OF_MEMORY;
    if (has_fault("failing-later") && sessions == 1 && sampler.until) return CUPTI_ERROR_UNKNOWN;
    if (!sampler.until) {  // The first sample holds counts from before the start.
        sampler.until = loaded - 20'000'000;
        add(sampler.interval, 1000);
    }
    if (sampler.is_replay) {
        // Whatever ran, the GPU works for 100 µs, and the samples at either end hold a half of that sample's time.
        for (int step = 0; step < 40; step++) add(sampler.interval * 10, has_fault("other-work") && step == 0);
        for (const double activity : {0.5, 1.0, 1.0, 1.0, 1.0, 0.5}) add(20'000, activity);
        for (int step = 0; step < 40; step++) add(sampler.interval * 10, 0);
    } else {
        const uint64_t length = std::max(sampler.interval, (now() - sampler.until) / 100);
        while (sampler.until + length < now() && sampler.samples.size() < sampler.room / 2) add(length, 1);
    }
    p.decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    return only_if(p.pCounterDataImage[0] == 1);
}

FUNCTION(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params) {
    p.numCompletedSamples = sampler.samples.size();
    p.numTotalSamples = p.numPopulatedSamples = p.numCompletedSamples + 1;
    return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
    p.startTimestamp = sampler.samples.at(p.sampleIndex).start;
    p.endTimestamp = sampler.samples.at(p.sampleIndex).end;
    return only_if(sampler.is_enabled);
}

// A host function, but only a GPU can fill the image that it reads.
FUNCTION(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
    const Sample& sample = sampler.samples.at(p.rangeIndex);
    for (size_t at = 0; at < p.numMetrics; at++) {
        const std::string metric = p.ppMetricNames[at];
        const double scale = metric.ends_with(".sum") ? (sample.end - sample.start) / 1e3 : 1;
        p.pMetricValues[at] = level(metric) * sample.activity * scale;
    }
    return only_if(p.pHostObject);
}
