// The program that the overhead benchmarks run, with the layer and without.
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <deque>
#include <fstream>
#include <iostream>
#include <optional>
#include <thread>
#include <utility>

#include "common/worker.h"
#include "workload/options.h"
#include "workload/stamps.h"

namespace {

int64_t time_ns(const auto& action) {
    const auto start = std::chrono::steady_clock::now();
    action();
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

// Not getrusage, whose figure starts from the size of the parent.
int64_t peak_rss_bytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") {
    }
    int64_t kibibytes = 0;
    status >> kibibytes;
    return kibibytes * 1024;
}

// One thread's loop.
class Loop {
  public:
    Loop(Device& device, const Options& options, std::span<const VkPipeline> kernels)
        : options_(options),
          kernels_(kernels),
          stride_(options.independent ? workgroup_size * std::ranges::max(options.groups) : 0),
          size_(sizeof(uint32_t) * workgroup_size * std::ranges::max(options.groups) *
                (options.independent ? options.dispatches : 1)),
          worker_(device),
          storage_(device, size_, Memory::device),
          buffer_(worker_.allocate()) {
        if (options.timestamps) {
            stamps.emplace(device, options.dispatches);
        }
        Commands clear = worker_.begin(one_time);
        vkCmdFillBuffer(clear.buffer, storage_.handle, 0, size_, 0);
        worker_.run({clear.finish()});
        warm_up_ns = time_ns([this] {
            fastest_record_ns = time_ns([this] { record(); });
            submit_and_wait();
        });
        for (uint32_t submit = 1; submit < options.warm_ups; ++submit) {
            record();
            submit_and_wait();
        }
        submit_ns = 0;
    }

    void run(uint32_t submits) {
        const bool anew = options_.record != "reuse";
        for (uint32_t submit = 0; submit < submits; ++submit) {
            if (anew) {
                const int64_t took = time_ns([this] { record(); });
                record_ns += took;
                fastest_record_ns = std::min(fastest_record_ns, took);
            }
            if (!options_.record_only) {
                submit_and_wait();
            }
        }
    }

    Checksum checksum() {
        const Buffer output(worker_.device, size_);
        const VkBufferCopy whole{.size = size_};
        Commands copy = worker_.begin(one_time).full_barrier();
        vkCmdCopyBuffer(copy.buffer, storage_.handle, output.handle, 1, &whole);
        worker_.run({copy.finish()});
        return output.checksum();
    }

    int64_t warm_up_ns = 0;
    int64_t fastest_record_ns = 0;
    int64_t record_ns = 0;
    int64_t submit_ns = 0;
    std::optional<Stamps> stamps;

  private:
    void record() {
        Commands commands = worker_.begin(buffer_, options_.record == "one-time" ? one_time : 0).use(storage_);
        if (stamps) {
            stamps->begin(buffer_);
        }
        for (uint32_t index = 0; index < options_.dispatches; ++index) {
            const size_t kernel = index % kernels_.size();
            if (index == 0 || kernels_.size() > 1) {
                vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, kernels_[kernel]);
            }
            commands.push({.first_word = index * stride_, .counter = index});
            dispatch(options_.groups[kernel]);
            if (!options_.independent || index + 1 == options_.dispatches) {
                commands.compute_barrier();
            }
        }
        if (stamps) {
            stamps->end(buffer_);
        }
        commands.end();
    }

    void dispatch(uint32_t groups) {
        if (stamps) {
            stamps->before_dispatch(buffer_);
        }
        vkCmdDispatch(buffer_, groups, 1, 1);
        if (stamps) {
            stamps->after_dispatch(buffer_);
        }
    }

    void submit_and_wait() {
        static std::mutex queue_mutex;
        const VkSubmitInfo batch = batch_of({&buffer_, 1});
        {
            const std::scoped_lock lock(queue_mutex);
            submit_ns += time_ns([&] { check(vkQueueSubmit(worker_.queue, 1, &batch, worker_.fence)); });
        }
        while (options_.poll && vkGetFenceStatus(worker_.device.handle, worker_.fence) == VK_NOT_READY) {
        }
        worker_.wait_for_fence();
        if (stamps) {
            stamps->read();
        }
    }

    const Options& options_;
    std::span<const VkPipeline> kernels_;
    uint32_t stride_;  // words between the outputs of successive dispatches
    VkDeviceSize size_;
    Worker worker_;
    Buffer storage_;
    VkCommandBuffer buffer_;
};

// Programs that take short turns meet the same machine, however its speed changes.
void run_paced(Loop& loop) {
    std::printf(R"({"wall_ns": %)" PRId64 "}\n", loop.warm_up_ns);
    for (uint32_t submits = 0; std::fflush(stdout) == 0 && std::cin >> submits;) {
        const int64_t wall_ns = time_ns([&] { loop.run(submits); });
        std::printf(R"({"wall_ns": %)" PRId64 R"(, "record_ns": %)" PRId64 R"(, "submit_ns": %)" PRId64 "}\n", wall_ns,
                    std::exchange(loop.record_ns, 0), std::exchange(loop.submit_ns, 0));
    }
}

void run(const Options& options) {
    Device device;
    std::vector<VkPipeline> kernels;
    kernels.reserve(options.rounds.size());
    for (const uint32_t rounds : options.rounds) {
        kernels.push_back(create_kernel(device, "kernel" + std::to_string(kernels.size()), rounds));
    }
    device.call_directly();
    std::deque<Loop> loops;
    while (loops.size() < options.threads) {
        loops.emplace_back(device, options, kernels);
    }
    if (options.paced) {
        run_paced(loops.front());
        return;
    }

    const int64_t wall_ns = time_ns([&] {
        std::vector<std::jthread> others;
        for (size_t index = 1; index < loops.size(); ++index) {
            others.emplace_back([&options, &loop = loops[index]] { loop.run(options.submits); });
        }
        loops.front().run(options.submits);
    });

    int64_t record_ns = 0;
    int64_t submit_ns = 0;
    Checksum checksum = 0;
    for (Loop& loop : loops) {
        record_ns += loop.record_ns;
        submit_ns += loop.submit_ns;
        checksum = combine(checksum, loop.checksum());
    }
    std::printf(R"({"warm_up_ns": %)" PRId64 R"(, "fastest_record_ns": %)" PRId64 ", ", loops.front().warm_up_ns,
                loops.front().fastest_record_ns);
    std::printf(R"("wall_ns": %)" PRId64 R"(, "record_ns": %)" PRId64 R"(, "submit_ns": %)" PRId64
                R"(, "peak_rss_bytes": %)" PRId64 R"(, "checksum": "%016)" PRIx64
                R"(", "device": "%s", "kernel_ns": [)",
                wall_ns, record_ns, submit_ns, peak_rss_bytes(), checksum, device.properties.deviceName);
    const auto& stamps = loops.front().stamps;
    for (size_t kernel = 0; stamps && kernel < kernels.size(); ++kernel) {
        std::printf("%s%.0f", kernel == 0 ? "" : ", ", stamps->median_ns(kernel, kernels.size()));
    }
    std::puts("]}");
}

}  // namespace

int main(int argc, char** argv) {
    try {
        run(Options({argv + 1, argv + argc}));
        return 0;
    } catch (const std::invalid_argument& error) {
        std::fprintf(stderr, "workload: %s\n%s", error.what(), usage);
        return 2;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "workload: %s\n", error.what());
        return 1;
    }
}
