// Lets a timed shader run without touching the program's memory: it writes to copies of the kernel's outputs, which it
// finds in one more descriptor set. Saving and restoring the outputs would undo what the host or another queue writes
// meanwhile to other parts of a bound range.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/mutex.h"
#include "features/replace/own_buffer.h"
#include "format/protocol.h"
#include "state/create_infos.h"
#include "state/descriptors/tracked_resources.h"

namespace vkpulse {

class Recording;

// How a built substitute reaches its copies.
struct OutputLayout {
    Shared<VkPipelineLayout> layout;
    uint32_t set = 0;
    std::vector<protocol::Output> outputs;
};

// The copies, and their descriptor set. Trials take turns in using them.
class OutputSet {
  public:
    // The size and the kind of memory of each.
    using Sizes = std::vector<std::pair<VkDeviceSize, VkMemoryPropertyFlags>>;

    explicit OutputSet(const Device& device) : device_(device) {}
    ~OutputSet();
    OutputSet(const OutputSet&) = delete;
    OutputSet& operator=(const OutputSet&) = delete;

    bool allocate(const Sizes& sizes);

    std::vector<std::shared_ptr<const OwnBuffer>> buffers;
    VkDescriptorSet handle = VK_NULL_HANDLE;

  private:
    const Device& device_;
    Shared<VkDescriptorSetLayout> layout_;
    VkDescriptorPool pool_ = VK_NULL_HANDLE;
};

// For one dispatch.
struct Outputs {
    std::string_view obstacle;  // Why there are none, if so.
    std::shared_ptr<const OutputSet> copies;
    std::vector<BufferRange> originals;

    // Fills the copies that the shader reads, and binds them all.
    void record(const DeviceTable& next, VkCommandBuffer command_buffer, const OutputLayout& layout) const;
};

class OutputCopies {
  public:
    explicit OutputCopies(const Device& device) : device_(device) {}

    // The same kernel with a layout that ends in the copies' set. Its `obstacle` says why there is none.
    [[nodiscard]] SavedCreateInfo extend(const SavedCreateInfo& saved, uint32_t set, size_t outputs) const;

    // For the dispatch that is recorded now.
    Outputs at_dispatch(const Recording& recording, const OutputLayout& layout);

    void clear();

  private:
    std::shared_ptr<const OutputSet> set_for(const OutputSet::Sizes& sizes);

    const Device& device_;
    Mutex mutex_;
    std::map<OutputSet::Sizes, std::shared_ptr<const OutputSet>> sets_;
};

}  // namespace vkpulse
