// Images of the layer's that stand in for a pass's attachments, so that a substitute never draws into the program's.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "features/replace/own_buffer.h"
#include "features/replace/render_passes.h"

namespace vkpulse {

class LiftFile;

// For all passes of one kind and size, which take turns in using them.
class AttachmentSet {
  public:
    explicit AttachmentSet(const Device& device) : device_(device) {}
    ~AttachmentSet();
    AttachmentSet(const AttachmentSet&) = delete;
    AttachmentSet& operator=(const AttachmentSet&) = delete;

    bool allocate(const PassNote& pass);

    // Gives them what the pass would load, and zeros elsewhere.
    void fill(VkCommandBuffer command_buffer, const PassNote& pass) const;
    void begin(VkCommandBuffer command_buffer, const PassNote& pass) const;

    std::vector<VkImage> images;

  private:
    bool add_image(const PassNote& pass, const TrackedImageView& like);
    void load(VkCommandBuffer command_buffer, const PassNote& pass, size_t index, VkImageAspectFlags aspects) const;

    const Device& device_;
    std::vector<VkDeviceMemory> memories_;
    std::vector<VkImageView> views_;
    std::shared_ptr<const SavedRenderPass> classic_;
    VkFramebuffer framebuffer_ = VK_NULL_HANDLE;
};

class AttachmentCopies {
  public:
    explicit AttachmentCopies(const Device& device) : device_(device) {}

    // Null if there is no memory to spare.
    std::shared_ptr<const AttachmentSet> set_for(const PassNote& pass);
    void clear() { sets_.clear(); }

  private:
    struct Kept {
        std::shared_ptr<const AttachmentSet> set;
        VkDeviceSize bytes;
    };

    const Device& device_;
    std::map<std::vector<uint64_t>, Kept> sets_;
};

// What a pass stores, in the host's memory, once for each way to run it.
class Pictures {
  public:
    enum Run : uint8_t { kOriginal, kEdited, kWithout, kRuns };

    // Its `obstacle` tells of a failure.
    Pictures(const Device& device, const PassNote& pass);

    // That `buffer` needs.
    [[nodiscard]] VkDeviceSize bytes() const { return run_bytes_ * kRuns; }

    // After the pass.
    void record_copy(VkCommandBuffer command_buffer, const AttachmentSet& from, Run run) const;

    // Once they have arrived.
    [[nodiscard]] bool are_equal(Run first, Run second) const;
    void write(LiftFile& file, uint32_t variant) const;

    std::string_view obstacle;
    std::shared_ptr<const OwnBuffer> buffer;

  private:
    struct Part {
        size_t attachment;
        VkFormat format;
        VkBufferImageCopy region;
        VkDeviceSize size;
    };

    [[nodiscard]] std::string_view bytes_of_part(const Part& part, Run run) const;

    const Device& device_;
    std::vector<Part> parts_;
    VkDeviceSize run_bytes_ = 0;
};

}  // namespace vkpulse
