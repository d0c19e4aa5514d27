// All that the program recorded into one command buffer, kept so that it can be recorded again in pieces.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/lift/image_layouts.h"
#include "features/lift/shader_use.h"
#include "state/create_infos.h"
#include "state/descriptors/descriptors.h"
#include "state/kernel.h"

namespace vkpulse {

// generate/arguments.py gives each command one.
enum class Effect : uint8_t {
    Acts,
    Passive,      // A barrier, a label or a timestamp.
    SetsState,    // A new piece needs it again.
    BeginsScope,  // It has to end in the same command buffer, as a query does.
    EndsScope,
    Unrepeatable,
};

class Recording;
struct CommandLog;

// What another feature knows about a command.
struct CommandNote {
    CommandNote() = default;
    virtual ~CommandNote() = default;
    CommandNote(const CommandNote&) = delete;
    CommandNote& operator=(const CommandNote&) = delete;
};

struct LoggedCommand {
    // It begins or ends a query, or the like.
    [[nodiscard]] bool is_query() const {
        return (effect == Effect::BeginsScope || effect == Effect::EndsScope) &&
               std::string_view(name).find("ConditionalRendering") == std::string_view::npos;
    }

    void (*record)(const void* arguments, const DeviceTable& next, VkCommandBuffer command_buffer) = nullptr;
    const void* arguments = nullptr;
    const char* name = "";
    Effect effect = Effect::Acts;
    const CommandLog* secondary = nullptr;  // In the place of `record`, for one that runs inside a render pass.
    const CommandNote* note = nullptr;
};

struct LoggedDispatch {
    const Variant* variant = nullptr;
    Grid grid{};
    size_t command = 0;
    uint32_t step = 0;  // In the command list.
    bool conditional = false;
    std::array<uint32_t, 3> base_group{};
    BufferRange indirect;
    std::string push_constants;
    DispatchBindings bindings;
    std::shared_ptr<const SavedCreateInfo> pipeline;
    std::shared_ptr<const ShaderUse> use;  // Null without SPIR-V.
};

// Other secondaries than those inside render passes are part of their primary's log.
struct CommandLog {
    template <typename Item>
    using Placed = std::pair<size_t, Item>;  // After the number of commands that precede it.

    // The first and the end of the commands that cannot be parted from a dispatch: the queries around it, or else
    // itself. Nothing if others among them may change what it reads or writes.
    [[nodiscard]] std::optional<std::pair<size_t, size_t>> inseparable(const LoggedDispatch& dispatch) const;

    std::vector<Placed<LayoutChange>> layout_changes;

    // The rest is kept only while some feature expects lifts.
    std::vector<LoggedCommand> commands;
    std::vector<LoggedDispatch> dispatches;
    std::vector<VkEvent> host_events;                      // That it waits for.
    std::string obstacle;                                  // Why it cannot be recorded again, if so.
    const VkCommandBufferBeginInfo* begin_info = nullptr;  // Of a secondary inside a render pass.
    std::vector<std::shared_ptr<const void>> owners;       // Of all that the commands point to.
};

// Of its latest recording, or null.
const CommandLog* log_of(const Recording& recording);
// To the command that has just been recorded, if commands are kept.
void add_note(const Recording& recording, std::shared_ptr<const CommandNote> note);

}  // namespace vkpulse
