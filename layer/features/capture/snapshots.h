// The capture tool that holds dispatches. features/lift/ does the work, inside the chosen submit's down-call.
#pragma once

#include <optional>

#include "core/feature.h"
#include "features/capture/tool.h"
#include "output/lift_file.h"

namespace vkpulse {

class Snapshots final : public Tool {
  public:
    [[nodiscard]] Extent extent() const override { return Extent::Dispatches; }

    std::string begin(const Site& site) override;
    void lifted(const Site& site, const Variant& variant, const std::string& file, std::string_view refusal) override;
    std::optional<Outcome> end(const Site& site, Moment moment) override;

  private:
    Outcome outcome_;
    std::optional<LiftFile> collected_;  // For an order about several.
};

}  // namespace vkpulse
