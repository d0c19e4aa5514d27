// A device's work since it was made, which keeps counts right for a controller that missed some records.
// It is used under the device's planning lock.
#pragma once

#include <string>
#include <vector>

#include "state/kernel.h"

namespace vkpulse {

class Totals {
  public:
    Totals(Stream& stream, uint32_t device) : stream_(stream), record_{.device = device} {}

    void add_call(size_t batches) {
        ++record_.submits;
        record_.batches += batches;
    }

    void note_use(Kernel& kernel, uint32_t queue, uint32_t serial) {
        if (kernel.executions) return;
        ran_.push_back(&kernel);
        kernel.executions = 0;
        stream_.retain(schema::FirstUse{kernel.id, queue, serial});
    }

    // Both wrap, so that work which the driver refused can be taken back.
    void add_draws(uint64_t draws) { record_.draws += draws; }
    static void add(Kernel& kernel, uint64_t executions) {
        if (kernel.executions) *kernel.executions += executions;
    }

    void forget(const KernelHashes& hashes) {
        const auto is_forgotten = [&](const Kernel* kernel) { return hashes.contains(kernel->hash); };
        for (const Kernel* kernel : ran_) {
            if (is_forgotten(kernel)) stream_.retain(schema::FinalCount{kernel->executions.value_or(0), kernel->id});
        }
        std::erase_if(ran_, is_forgotten);
    }

    [[nodiscard]] const schema::Counts& record() const { return record_; }

    [[nodiscard]] std::string tail() const {
        std::string bytes;
        for (const Kernel* kernel : ran_) {
            bytes.append(bytes_of(kernel->id)).append(bytes_of(kernel->executions.value_or(0)));
        }
        return bytes;
    }

  private:
    Stream& stream_;
    schema::Counts record_;
    std::vector<const Kernel*> ran_;
};

}  // namespace vkpulse
