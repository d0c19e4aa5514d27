// Writes a command buffer's CommandLog as the program records it.
#pragma once

#include <tuple>

#include "core/tracking.h"
#include "features/lift/command_log.h"
#include "features/lift/copier.h"

namespace vkpulse {

class Lifter;

class CommandLogger final : public RecordingFeature {
  public:
    CommandLogger(Recording& recording, Lifter& lifter) : recording_(recording), lifter_(lifter) {}

    bool recording_begun(const VkCommandBufferBeginInfo& info, bool begun) override;
    void before_dispatch(const Variant& variant, const Grid& grid) override;
    void secondary_executed(Recording& secondary) override;
    void recording_discarded() override;

    // Before the command goes on.
    template <auto Command, typename... Arguments>
    void add(const char* name, Effect effect, Arguments... arguments) {
        if (log && !guarded([&] {
                note(CommandTag<Command>{}, arguments...);
                if (copier_) keep(CommandTag<Command>{}, name, effect, arguments...);
            })) {
            fail();
        }
    }

    std::shared_ptr<CommandLog> log;

  private:
    template <auto Command, typename... Arguments>
    void keep(CommandTag<Command> tag, const char* name, Effect effect, Arguments... arguments) {
        deepen_arguments(*copier_, tag, arguments...);
        using Kept = std::tuple<Arguments...>;
        const Kept* kept = new (copier_->arena.allocate(sizeof(Kept), alignof(Kept))) Kept(arguments...);
        constexpr auto kRecord = [](const void* saved, const DeviceTable& next, VkCommandBuffer command_buffer) {
            std::apply([&](auto... each) { (next.*Command)(command_buffer, each...); },
                       *static_cast<const Kept*>(saved));
        };
        append({kRecord, kept}, name, effect);
    }
    void append(LoggedCommand command, const char* name, Effect effect);

    // NOLINTBEGIN(readability-named-parameter): each takes its command's arguments.
    void keep(CommandTag<&DeviceTable::CmdExecuteCommands>, const char*, Effect, uint32_t, const VkCommandBuffer*) {}
    // A program may destroy a template at once, so these become ordinary pushes.
    void keep(CommandTag<&DeviceTable::CmdPushDescriptorSetWithTemplate>, const char* name, Effect effect,
              VkDescriptorUpdateTemplate with, VkPipelineLayout layout, uint32_t set, const void* data);
    void keep(CommandTag<&DeviceTable::CmdPushDescriptorSetWithTemplate2>, const char* name, Effect effect,
              const VkPushDescriptorSetWithTemplateInfo* info);

    // What else has to be known of some commands.
    template <typename... Arguments>
    void note(const Arguments&...) {}
    void note(CommandTag<&DeviceTable::CmdPushConstants>, VkPipelineLayout, VkShaderStageFlags stages, uint32_t offset,
              uint32_t size, const void* values);
    void note(CommandTag<&DeviceTable::CmdPushConstants2>, const VkPushConstantsInfo* info);
    void note(CommandTag<&DeviceTable::CmdDispatchBase>, uint32_t x, uint32_t y, uint32_t z, uint32_t, uint32_t,
              uint32_t);
    void note(CommandTag<&DeviceTable::CmdDispatchIndirect>, VkBuffer buffer, VkDeviceSize offset);
    void note(CommandTag<&DeviceTable::CmdDispatchIndirect2KHR>, const VkDispatchIndirect2InfoKHR* info);
    void note(CommandTag<&DeviceTable::CmdPipelineBarrier>, VkPipelineStageFlags, VkPipelineStageFlags,
              VkDependencyFlags, uint32_t, const VkMemoryBarrier*, uint32_t, const VkBufferMemoryBarrier*,
              uint32_t count, const VkImageMemoryBarrier* barriers);
    void note(CommandTag<&DeviceTable::CmdPipelineBarrier2>, const VkDependencyInfo* info);
    void note(CommandTag<&DeviceTable::CmdSetEvent2>, VkEvent, const VkDependencyInfo* info);
    void note(CommandTag<&DeviceTable::CmdWaitEvents>, uint32_t event_count, const VkEvent* events,
              VkPipelineStageFlags sources, VkPipelineStageFlags, uint32_t, const VkMemoryBarrier*, uint32_t,
              const VkBufferMemoryBarrier*, uint32_t count, const VkImageMemoryBarrier* barriers);
    void note(CommandTag<&DeviceTable::CmdWaitEvents2>, uint32_t count, const VkEvent* events,
              const VkDependencyInfo* infos);
    void note(CommandTag<&DeviceTable::CmdBeginRenderPass>, const VkRenderPassBeginInfo* info, VkSubpassContents);
    void note(CommandTag<&DeviceTable::CmdBeginRenderPass2>, const VkRenderPassBeginInfo* info,
              const VkSubpassBeginInfo*);
    // NOLINTEND(readability-named-parameter)

    template <typename Barrier>
    void note_transitions(const Barrier* barriers, uint32_t count, bool only_begun = false);
    [[nodiscard]] uint32_t owner_of(const TrackedImage& image) const;
    void absorb(const std::shared_ptr<CommandLog>& secondary, uint32_t first_step, bool in_pass);
    void fail();
    [[nodiscard]] Tracking& tracking() const { return Tracking::of(recording_.device); }

    Recording& recording_;
    Lifter& lifter_;
    std::shared_ptr<Copier> copier_;  // Null unless commands are kept.
    std::string push_constants_;
    LoggedDispatch next_;  // What is known of the dispatch that is being recorded.
};

}  // namespace vkpulse
