// The entry points of the layer above vkpulse, and of the one below it.
#include "failing/loss.h"
#include "failing/refusals.h"

namespace {

// Never destroyed: programs call Vulkan from exit handlers.
template <typename Part>
Part& only() {
    static auto* const part = new Part;
    return *part;
}

struct Injector {
    template <Command Which, typename Next, typename... Arguments>
    static VkResult call(const char* name, Next next, Arguments... arguments) {
        if (const std::optional answer = only<Loss>().answer<Which>()) return *answer;
        return only<Refusals>().call<Which>(name, next, arguments...);
    }
};

}  // namespace

extern "C" [[gnu::visibility("default")]] VkResult negotiate_observer(vkpulse::loader::Negotiation* offer) {
    return Chain<Observer>::negotiate(offer);
}

extern "C" [[gnu::visibility("default")]] VkResult negotiate_injector(vkpulse::loader::Negotiation* offer) {
    return Chain<Injector>::negotiate(offer);
}
