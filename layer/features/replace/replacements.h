// The shaders that replace a device's kernels. It asks the controller once for each kernel, and builds them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "control/replace_order.h"
#include "features/replace/graphics_infos.h"
#include "features/replace/output_copies.h"
#include "features/replace/shape_checks.h"
#include "format/shader_schema.h"
#include "state/create_infos.h"
#include "state/kernel.h"

namespace vkpulse {

// A substitute, ready to be bound.
struct Replacement {
    uint32_t substitute = 0;
    std::shared_ptr<const OwnBuffer> counters;
    Shared<Bindable> bindable;
    std::shared_ptr<const OutputLayout> on_copies;  // Null if it writes the program's own outputs.

    // For draws, in the place of those two.
    Shared<BoundGraphics> graphics;
    bool before_original = false;
    bool only_on_copies = false;
};

// Of one kernel at one grid.
struct GridTrials {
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

class Replacements {
  public:
    struct Assignment {
        bool meant = false;
        std::vector<Replacement>
            replacements;  // Empty if it has to run untouched. The one whose turn it is comes first.
        std::shared_ptr<GridTrials> grid_trials;
        std::shared_ptr<CheckedShape> shape;  // Null unless the order has checks.
    };

    Replacements(Device& device, SavedCreateInfos& create_infos)
        : checks(device), copies(device), graphics(device), device_(device), create_infos_(create_infos) {}

    // May wait for the controller, and for the driver's compiler.
    Assignment assign(const std::shared_ptr<ReplaceOrder>& order, const Variant& variant, const Grid& grid,
                      Bindable bound, std::string_view label, bool skippable);
    // For a draw. The replacements are in the controller's order.
    Assignment assign(const std::shared_ptr<ReplaceOrder>& order, Kernel& kernel, const BoundGraphics& bound,
                      bool alpha_to_coverage, std::string_view label);
    // Probes depend on whether alpha can discard a fragment.
    static uint64_t key_of(const Kernel& kernel, bool alpha_to_coverage) {
        return kernel.identity + (alpha_to_coverage ? 1 : 0);
    }

    // Says once why a kernel has to run untouched.
    void note_once(const Kernel& kernel, std::string_view obstacle);
    // Says once why a kernel's substitutes are not timed in the program.
    void note_untimed(const Kernel& kernel, std::string_view obstacle);

    // Lets go of an order that has ended, and of its substitutes. Never waits for a question.
    void poll();

    ShapeChecks checks;
    OutputCopies copies;
    GraphicsInfos graphics;

  private:
    struct OfKernel {
        std::map<uint32_t, bool> verdicts;  // By variant, or all under 0.
        bool answered = false;
        std::vector<Substitute> substitutes;
        std::vector<std::shared_ptr<const OwnBuffer>> counters;
        std::map<std::weak_ptr<const void>, std::vector<Replacement>, std::owner_less<>> built;
        std::map<Grid, std::pair<std::shared_ptr<GridTrials>, Turns>> grids;
    };

    void start(std::shared_ptr<ReplaceOrder> order);
    bool is_meant(OfKernel& known, const Variant& variant, protocol::ReplaceQuestion question, std::string_view label);
    template <typename Build>
    const std::vector<Replacement>& built_for(OfKernel& known, const std::shared_ptr<const void>& owner,
                                              const Build& build);
    void adopt(OfKernel& known, const Kernel& kernel, std::vector<Substitute> substitutes);
    std::vector<Replacement> build(const OfKernel& known, const Kernel& kernel, const SavedCreateInfo* saved);
    std::vector<Replacement> build(const OfKernel& known, const Kernel& kernel, const BoundGraphics& bound);
    void note_obstacle(const Kernel& kernel, std::string_view obstacle) const;

    Device& device_;
    SavedCreateInfos& create_infos_;
    Mutex mutex_;
    std::shared_ptr<ReplaceOrder> order_;
    std::map<uint64_t, OfKernel> kernels_;  // By the kernel's identity.
    std::set<std::pair<uint32_t, std::string>> noted_;
};

}  // namespace vkpulse
