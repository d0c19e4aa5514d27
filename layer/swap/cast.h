// Which substitutes stand in for which of a device's kernels. It asks the controller once for each, and builds them.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "stream/shader_schema.h"
#include "swap/counters.h"
#include "swap/order.h"
#include "swap/recipe.h"
#include "tracking/kernel.h"

namespace vkpulse {

// A substitute, ready to be bound.
struct StandIn {
    uint32_t substitute = 0;
    std::shared_ptr<const Counters> counters;
    Shared<Bindable> bindable;
};

// A kernel at one grid.
struct Subject {
    std::atomic<uint32_t> trials = 0;  // Submitted.
};

// Each round gives every turn once: the first in order, the others at random.
class Turns {
  public:
    uint32_t next(uint32_t count);

  private:
    std::vector<uint32_t> left_;
    bool shuffles_ = false;
};

class Cast {
  public:
    struct Role {
        bool meant = false;
        std::vector<StandIn> stand_ins;  // Empty if it has to run untouched. The one whose turn it is comes first.
        std::shared_ptr<Subject> subject;
    };

    Cast(Device& device, Recipes& recipes) : device_(device), recipes_(recipes) {}

    // May wait for the controller, and for the driver's compiler.
    Role role(const std::shared_ptr<SwapOrder>& order, const Variant& variant, const Grid& grid, Bindable bound,
              std::string_view label);

    // Lets go of an order that has ended, and of its substitutes. Never waits for a question.
    void tend();

  private:
    struct Part {
        std::map<uint32_t, bool> verdicts;  // By variant, or all under 0.
        bool answered = false;
        std::vector<Substitute> substitutes;
        std::vector<std::shared_ptr<const Counters>> counters;
        std::map<std::weak_ptr<const Recipe>, std::vector<StandIn>, std::owner_less<>> built;
        std::map<Grid, std::pair<std::shared_ptr<Subject>, Turns>> subjects;
    };

    bool ask(Part& part, const Variant& variant, const Recipe* recipe, std::string_view label);
    void adopt(Part& part, const Kernel& kernel, std::vector<Substitute> substitutes);
    std::vector<StandIn> build(const Part& part, const Kernel& kernel, const Recipe* recipe);
    void note_obstacle(const Kernel& kernel, std::string_view obstacle) const;

    Device& device_;
    Recipes& recipes_;
    Mutex mutex_;
    std::shared_ptr<SwapOrder> order_;
    std::map<uint64_t, Part> parts_;  // By the kernel's identity.
};

}  // namespace vkpulse
