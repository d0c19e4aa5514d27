// A shadow that is recorded from a command log, with substitutes bound for some draws.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "features/replace/attachment_copies.h"
#include "features/replace/draw_shadows.h"
#include "features/replace/trial.h"

namespace vkpulse {

// The pictures of one pass, for the controller to compare.
struct PictureCheck {
    PictureCheck(Pictures empty, const Variant& of, const Grid& at, std::shared_ptr<CheckedShape> checked)
        : pictures(std::move(empty)), variant(of), grid(at), shape(std::move(checked)) {}

    Pictures pictures;
    const Variant& variant;
    Grid grid;
    std::shared_ptr<CheckedShape> shape;
    std::atomic<bool> is_read = false;
};

class Rerecording {
  public:
    // By a DrawNote's key, which of its replacements runs.
    using Chosen = std::map<uint64_t, size_t>;
    static constexpr size_t kLeftOut = SIZE_MAX;

    struct Placed {
        std::shared_ptr<Trial> trial;
        uint64_t execution = 0;
        std::shared_ptr<PictureCheck> check;  // With one, the trial only tells when the pictures have arrived.
    };

    explicit Rerecording(const Device& device) : device_(device) {}
    ~Rerecording();
    Rerecording(const Rerecording&) = delete;
    Rerecording& operator=(const Rerecording&) = delete;

    // Each is false if the driver has failed.
    bool begin(uint32_t family, VkCommandBufferUsageFlags usage);
    bool end();

    // With `copies`, they are those of one pass, which draws into them, and touches no query of the program's.
    void record(std::span<const LoggedCommand> commands, const Chosen& chosen = {},
                const AttachmentSet* copies = nullptr);
    // Only those that set state.
    void record_state(std::span<const LoggedCommand> commands) const;

    VkCommandBuffer handle = VK_NULL_HANDLE;
    std::vector<Placed> trials;
    std::vector<std::shared_ptr<CheckedShape>> applied;
    std::vector<std::shared_ptr<const AttachmentSet>> attachments;

  private:
    VkCommandBuffer begin(VkCommandBufferLevel level, const VkCommandBufferBeginInfo& info);
    void record(VkCommandBuffer command_buffer, std::span<const LoggedCommand> commands, const Chosen& chosen,
                const AttachmentSet* copies);
    void set_writes(VkCommandBuffer command_buffer, const DepthWrites& program, bool allowed) const;

    const Device& device_;
    VkCommandPool pool_ = VK_NULL_HANDLE;
    bool failed_ = false;
};

}  // namespace vkpulse
