// The ranges that a command buffer's commands have bound, and the masks of its barriers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/barrier_schema.h"
#include "state/descriptors/descriptors.h"

namespace vkpulse {

// Each adds rows like `row`, whose command, usage and binding are filled in. A null resource is unknown.
void add_range(std::vector<schema::AccessRange>& rows, schema::AccessRange row, const BufferRange& range);
void add_range(std::vector<schema::AccessRange>& rows, schema::AccessRange row, const TrackedImage* image,
               VkImageSubresourceRange range);

struct AccessList {
    template <typename Item>
    using AtCommand = std::pair<uint32_t, Item>;

    // The record's tail, with the descriptors as they are now. It sets `has_late_descriptors`.
    std::string describe(const Descriptors& descriptors);

    std::vector<schema::AccessCommand> commands;
    std::vector<schema::AccessRange> ranges;
    std::vector<schema::BarrierMasks> masks;
    std::vector<std::string> labels;
    std::vector<AtCommand<DispatchBindings>> dispatches;
    std::vector<AtCommand<std::shared_ptr<AccessList>>> secondaries;  // Each runs before that command.
    uint32_t steps = 0;                                               // As its command list counts them.

    // Under BarrierCheck's lock.
    schema::AccessList record{};
    bool has_late_descriptors = false;  // They may change from one submit to the next.
};

// Consecutive commands of one list.
struct AccessRun {
    AccessList* list;
    uint32_t first;
    uint32_t count;

    [[nodiscard]] schema::SyncEvent event() const {
        return {.handle = list->record.id,
                .kind = schema::SyncEvent::kRun,
                .device = list->record.device,
                .first = first,
                .count = count};
    }
};

}  // namespace vkpulse
