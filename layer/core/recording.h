// Follows one command buffer while the program records it. Hooks tell it what happens; it notes that in a command list,
// and lets its versions put timestamps around it. The program synchronises its use, so it takes no lock.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "common/handle_map.h"
#include "common/system.h"
#include "core/device.h"
#include "core/repetition.h"
#include "core/timing/timed_versions.h"
#include "state/bindable.h"
#include "state/command_list.h"

namespace vkpulse {

class Recording {
  public:
    // Closes the timestamps around one piece of work when it goes out of scope.
    class [[nodiscard]] Work {
      public:
        explicit Work(Recording* timed) : timed_(timed) {}
        ~Work() {
            if (timed_ != nullptr) timed_->after_work();
        }
        Work(const Work&) = delete;
        Work& operator=(const Work&) = delete;

      private:
        Recording* timed_;
    };

    static Recording& of(VkCommandBuffer command_buffer) { return by_handle->at(command_buffer); }

    Recording(CommandPool& owner, VkCommandBuffer command_buffer, VkCommandBufferLevel level);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

    VkResult begin(const VkCommandBufferBeginInfo& info);
    VkResult end();
    VkResult reset(VkCommandBufferResetFlags flags);
    void free_shadows();
    // Before its pool is reset: the program need not have ended it.
    void drop_if_unfinished();

    // For a command that must not be recorded twice.
    VkCommandBuffer only_command_buffer();

    // Records a command of the program's into every version.
    template <typename Command, typename... Arguments>
    [[gnu::always_inline]] void forward(Command DeviceTable::* command, Arguments... arguments) {
        const Command function = device.next.*command;
        if (has_shadows_) return forward_to_all<Command, Arguments...>(arguments..., function);
        function(handle_, arguments...);
    }

    void bind(VkPipelineBindPoint point, Pipeline pipeline, Bindable handle) {
        if (point == VK_PIPELINE_BIND_POINT_COMPUTE) {
            if (pipeline.kernel != compute_.kernel || pipeline.push_words != compute_.push_words) repetition_.end();
            compute_ = pipeline;
            bound_ = handle;
        }
        if (point == VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR) ray_tracing_ = pipeline;
    }

    void push(VkShaderStageFlags stages, size_t offset, size_t size, const void* values) {
        if ((stages & ~VK_SHADER_STAGE_ALL_GRAPHICS) == 0 || offset / 4 >= kMaxPushWords) return;
        const auto end = static_cast<uint32_t>(std::min<size_t>((offset + size) / 4, kMaxPushWords));
        // Word by word: the program has just written them so, and a wider read would wait for all earlier stores.
        const volatile UnalignedWord* words = static_cast<const volatile UnalignedWord*>(values);
        repetition_.end();
        for (size_t i = offset / 4; i < end; ++i) pushed_[i] = *words++;
        pushed_words_ = std::max(pushed_words_, end);
    }

    static constexpr Grid kIndirect{0, 0, 0, schema::Variant::kIndirect};

    // The usual case, which needs no call and no stack frame: known arguments, and nothing to do but count.
    // Where these fail, the caller goes the long way, through `push`, `dispatch` or `barrier`.
    [[gnu::always_inline]] bool repeat_push(VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                                            const void* values) {
        const bool alike = repetition_.going_on() && (stages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 && offset == 0;
        if (!alike || size / 4 > pushed_words_) return false;
        const volatile UnalignedWord* words = static_cast<const volatile UnalignedWord*>(values);
        for (size_t i = size / 4; i-- > 0;) {
            const uint32_t word = words[i];
            if (((word ^ std::exchange(pushed_[i], word)) & repetition_.telling_bits(i)) != 0) return false;
        }
        return true;
    }
    [[gnu::always_inline]] bool repeat_dispatch(uint32_t x, uint32_t y, uint32_t z) {
        return repetition_.goes_on_with(x, y, z) && command_list_.step_if_room(schema::Op::Work, repetition_.variant());
    }
    [[gnu::always_inline]] const Variant* only_count_dispatch(const Grid& grid) {
        if (!only_counts_ || compute_.kernel == nullptr || --lookups_until_probe_ <= 0) return nullptr;
        const Variant* variant = compute_.kernel->known_variant(grid, pushed_for(compute_));
        if (variant == nullptr || should_bracket(*variant)) return nullptr;
        ran_shaders_ = true;
        return command_list_.step_if_room(schema::Op::Work, variant->id) ? variant : nullptr;
    }
    [[gnu::always_inline]] bool only_count_barrier() {
        return only_counts_ && !in_pass_ && command_list_.step_if_room(schema::Op::Barrier);
    }

    // For a dispatch that was only counted.
    bool comes_again(const Variant& variant) { return repetition_.comes_again(variant); }
    void begin_repetition(const Grid& grid) {
        repetition_.begin(grid, {pushed_.data(), pushed_words_}, compute_.push_words);
    }

    Work dispatch(const Grid& grid) { return run(compute_, schema::KernelKind::Dispatch, grid); }
    Work trace_rays(const Grid& grid) { return run(ray_tracing_, schema::KernelKind::TraceRays, grid); }
    Work command(std::string_view title, schema::KernelKind kind, uint64_t bytes = 0);

    void draw() { command_list_.draw(); }
    void barrier() {
        if (in_pass_) return;
        guarded([this] {
            if (instrumented_) boundary();
            command_list_.step(schema::Op::Barrier);
        });
    }
    void after_event_wait();

    // After a command that nothing of the layer's may follow, if it stays the last: the program may take its effect
    // for the command buffer's end, or Vulkan requires it to be the last.
    void may_be_final() {
        end_invocation_queries();
        final_at_ = command_list_.steps();
    }

    // Of a query, or whatever else has to end in the command buffer in which it began.
    void begin_scope() {
        end_invocation_queries();
        ++open_scopes_;
    }
    void end_scope() { open_scopes_ -= open_scopes_ > 0 ? 1 : 0; }
    // Whether a query of the program's may count a dispatch that the layer adds here.
    [[nodiscard]] bool in_query() const { return open_scopes_ > 0 || inherits_statistics_; }

    // Whether the GPU may skip the draws and dispatches that follow.
    void set_conditional(bool conditional);
    [[nodiscard]] bool conditional() const { return conditional_; }

    void begin_pass(const Attachments& attachments, VkExtent2D extent, VkRenderingFlags flags = 0);
    // Of the layer's own queries, in every version.
    void reset_queries_before_pass(VkQueryPool pool, uint32_t first, uint32_t count);
    void begin_video_coding();
    void after_pass();

    void begin_label(const char* text);
    void end_label();

    void execute(std::span<const VkCommandBuffer> secondaries);

    // Counts a submit of this command buffer and of its secondaries.
    void count_use();

    [[nodiscard]] TimedVersions& versions() { return versions_; }
    [[nodiscard]] Shadows& shadows() { return shadows_; }
    [[nodiscard]] Bindable bound() const { return bound_; }
    // Whether some feature follows each piece of work.
    [[nodiscard]] bool watched() const { return watched_; }
    [[nodiscard]] const CommandList& command_list() const { return command_list_; }
    [[nodiscard]] uint64_t command_list_hash() const { return command_list_hash_; }

    // Whether a pass is suspended after this command buffer; no command may be added there.
    [[nodiscard]] bool leaves_suspended(bool suspended_before) const {
        return has_passes_ ? in_pass_ : suspended_before;
    }

    Device& device;

  private:
    static constinit Immortal<HandleMap<Recording*, 14>> by_handle;
    using UnalignedWord [[gnu::aligned(1), gnu::may_alias]] = uint32_t;
    static constexpr uint8_t kBracketsNothing = 255;
    // Prime, so as not to keep step with the program.
    static constexpr int32_t kCommandsPerProbe = 127;

    // Apart, so that a hook without shadows ends in a jump to the driver. Its arguments stay where they are.
    template <typename Command, typename... Arguments>
    [[gnu::noinline]] void forward_to_all(Arguments... arguments, Command function) {
        for (const Version* shadow : shadows_.all()) {
            if (!shadow->usable) continue;
            const bool probed = shadow->budgeted && --shadow_commands_until_probe_ <= 0;
            const int64_t began = probed ? now_ns() : 0;
            record_copy(function, shadow->handle, arguments...);
            if (probed) end_probe(now_ns() - began, device.costs.shadow_command, shadow_commands_until_probe_);
        }
        if (!own_at_rest_) function(handle_, arguments...);
    }

    // A lower layer may overwrite a command's structure, which the next version still needs. Validation 1.4.341 does
    // that in vkCmdPushDescriptorSetWithTemplate2.
    template <typename Command, typename Info>
        requires requires(Info info) { info.sType; }
    static void record_copy(Command function, VkCommandBuffer command_buffer, const Info* info) {
        if (info == nullptr) return function(command_buffer, info);
        Info own = *info;
        function(command_buffer, &own);
    }
    template <typename Command, typename... Arguments>
    static void record_copy(Command function, VkCommandBuffer command_buffer, Arguments... arguments) {
        function(command_buffer, arguments...);
    }

    [[nodiscard]] std::span<const uint32_t> pushed_for(const Pipeline& pipeline) const {
        return {pushed_.data(), std::min(pipeline.push_words, pushed_words_)};
    }

    [[nodiscard]] bool should_bracket(const Variant& variant) const {
        return static_cast<uint8_t>(variant.priority.load(std::memory_order_relaxed)) >= least_bracketed_;
    }

    [[gnu::flatten]] Work run(Pipeline pipeline, schema::KernelKind kind, const Grid& grid) {
        bool timed = false;
        guarded([&] {
            Kernel& kernel =
                pipeline.kernel != nullptr ? *pipeline.kernel : device.catalog.command("unknown pipeline", kind);
            ran_shaders_ = true;
            const bool is_dispatch = kind == schema::KernelKind::Dispatch;
            const uint32_t flags = grid[3] | (is_dispatch && conditional_ ? schema::Variant::kConditional : 0);
            const bool probed = --lookups_until_probe_ <= 0;
            const int64_t began = probed ? now_ns() : 0;
            const Grid flagged{grid[0], grid[1], grid[2], flags};
            Variant* const known = kernel.known_variant(flagged, pushed_for(pipeline));
            if (probed) end_probe(now_ns() - began, device.costs.lookup, lookups_until_probe_);
            Variant& variant = known != nullptr ? *known : new_variant(kernel, flagged, pushed_for(pipeline));
            timed = add_work(schema::Op::Work, variant, is_dispatch && flags != 0);
            if (!watched_ || !is_dispatch || in_pass_) return;
            timed = true;
            announce_dispatch(variant, grid);
        });
        return Work(timed ? this : nullptr);
    }

    bool add_work(schema::Op code, Variant& variant, bool skippable = false) {
        const bool wanted = should_bracket(variant);
        const bool timed = (instrumented_ || wanted) && !in_pass_;
        if (watched_) [[unlikely]]
            announce_work(variant);
        if (timed) before_work(variant, wanted, skippable);
        command_list_.step(code, variant.id);
        return timed;
    }

    [[nodiscard]] bool ends_with_final_command() const { return final_at_ == command_list_.steps(); }

    [[gnu::noinline]] Variant& new_variant(Kernel& kernel, const Grid& grid, std::span<const uint32_t> pushed);
    // The command that was measured stands for those since the last.
    [[gnu::noinline]] void end_probe(int64_t took, Price& price, int32_t& until_probe);
    void before_work(Variant& variant, bool wanted, bool skippable);
    void end_invocation_queries();
    void after_work();
    void announce_work(const Variant& variant);
    void announce_dispatch(const Variant& variant, const Grid& grid);
    void boundary();
    void enter_pass(Kernel& kernel);
    void execute(Recording& secondary);
    [[nodiscard]] bool has_open_scope() const;
    void rest_own_if_given_up();

    VkCommandBuffer handle_;
    CommandList command_list_;
    Pipeline compute_;
    Pipeline ray_tracing_;
    uint32_t pushed_words_ = 0;
    int32_t lookups_until_probe_;
    int32_t shadow_commands_until_probe_;
    uint8_t least_bracketed_ = kBracketsNothing;
    bool instrumented_ = false;
    bool only_counts_ = false;
    bool has_shadows_ = false;
    bool own_at_rest_ = false;
    bool watched_ = false;
    bool ran_shaders_ = false;
    bool in_pass_ = false;  // Also while one is suspended.
    bool suspending_ = false;
    bool has_passes_ = false;
    bool starts_by_resuming_ = false;
    bool pass_began_elsewhere_ = false;
    std::array<uint32_t, kMaxPushWords> pushed_{};
    Repetition repetition_;
    Shadows shadows_;
    TimedVersions versions_;

    uint64_t command_list_hash_ = 0;
    uint64_t tag_ = 0;
    int64_t affordable_brackets_ = 0;
    int64_t unreported_cost_ = 0;
    std::vector<Recording*> secondaries_;
    std::optional<uint32_t> final_at_;
    uint32_t open_scopes_ = 0;
    bool conditional_ = false;
    bool inherits_statistics_ = false;  // A statistics query of its primary's may be active.
    bool unfinished_ = false;
    Bindable bound_;

  public:
    // Last, away from what a dispatch reads.
    CommandPool& pool;
    BoundGraphics graphics;
    FeatureStates<RecordingFeature> features;
};

}  // namespace vkpulse
