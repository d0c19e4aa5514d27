// At which shapes a substitute may run. The controller decides: at once, or by replaying a lifted execution.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/mutex.h"
#include "control/replace_order.h"
#include "state/kernel.h"

namespace vkpulse {

class Device;

// A variant at one grid. A variant alone may stand for several.
struct CheckedShape {
    [[nodiscard]] bool passed() const { return clearance == protocol::Clearance::Passed; }
    [[nodiscard]] bool unchecked() const { return clearance == protocol::Clearance::Unchecked; }

    uint32_t id = 0;
    uint32_t variant = 0;
    std::atomic<protocol::Clearance> clearance = protocol::Clearance::Unchecked;
    std::atomic<uint64_t> applied = 0;
    std::atomic<bool> under_way = false;  // A submit will bring a pass's pictures.

    // Kept by ShapeChecks, under its lock.
    uint32_t check = 0;
    uint64_t reported = 0;
};

class ShapeChecks {
  public:
    explicit ShapeChecks(Device& device) : device_(device) {}

    // Reports what was applied under the earlier order, and forgets its shapes.
    void start(std::shared_ptr<ReplaceOrder> order);

    // Asks the controller about a new one. Null if there are too many.
    std::shared_ptr<CheckedShape> shape_of(const Variant& variant, const Grid& grid);

    [[nodiscard]] bool is_unchecked(const Variant& variant, const Grid& grid);
    // Some shapes are known, and all of them have their verdict.
    [[nodiscard]] bool settled();

    // Waits for the controller's verdict on a lifted execution, or tells it why there is none.
    void check(const Variant& variant, const Grid& grid, const std::string& file, std::string_view refusal);

    // Before the end, only counts that have doubled: the records are kept for controllers that join late.
    void report_applied(bool is_final);

  private:
    std::shared_ptr<CheckedShape> find(const Variant& variant, const Grid& grid);
    void ask(const CheckedShape& shape, const Grid& grid, const std::string& file, std::string_view refusal);

    Device& device_;
    Mutex mutex_;  // Never held during a question.
    std::shared_ptr<ReplaceOrder> order_;
    std::map<std::pair<uint32_t, Grid>, std::shared_ptr<CheckedShape>> shapes_;
    std::map<uint32_t, CheckedShape*> by_id_;
    size_t unchecked_ = 0;
};

}  // namespace vkpulse
