#include "features/lift/command_log.h"

#include <algorithm>

namespace vkpulse {

std::optional<std::pair<size_t, size_t>> CommandLog::inseparable(const LoggedDispatch& dispatch) const {
    size_t first = 0;
    size_t end = 0;
    for (int open_scopes = 0; end < commands.size() && (end <= dispatch.command || open_scopes > 0); ++end) {
        if (open_scopes == 0) first = end;
        open_scopes += commands[end].effect == Effect::BeginsScope ? 1 : 0;
        open_scopes -= commands[end].effect == Effect::EndsScope && open_scopes > 0 ? 1 : 0;
    }
    const auto acting =
        std::ranges::count(std::span(commands).subspan(first, end - first), Effect::Acts, &LoggedCommand::effect);
    const auto is_inside = [&](const auto& change) { return first < change.first && change.first < end; };
    if (acting > 1 || std::ranges::any_of(layout_changes, is_inside)) return std::nullopt;
    return std::pair(first, end);
}

}  // namespace vkpulse
