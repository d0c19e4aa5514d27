// A device's work since it was made, which keeps counts right for a controller that missed some records.
// It is used under the device's planning lock.
#pragma once

#include <string>
#include <vector>

#include "timing/script.h"

namespace vkpulse {

class Totals {
  public:
    Totals(Stream& stream, uint32_t device) : stream_(stream), record_{.device = device} {}

    void add_call(size_t batches) {
        ++record_.submits;
        record_.batches += batches;
    }

    void add(const Script& script, uint32_t queue, uint32_t serial) {
        record_.draws += script.draws;
        for (const auto& [variant, count] : script.executions) {
            Kernel& kernel = *variant->kernel;
            if (!kernel.executions) {
                ran_.push_back(&kernel);
                stream_.retain(schema::FirstUse{kernel.id, queue, serial});
            }
            kernel.executions = kernel.executions.value_or(0) + count;
        }
    }

    // The driver refused it.
    void withdraw(const Script& script) {
        record_.draws -= script.draws;
        for (const auto& [variant, count] : script.executions) {
            variant->kernel->executions = variant->kernel->executions.value_or(count) - count;
        }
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
