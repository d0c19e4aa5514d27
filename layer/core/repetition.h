// The programs that record fastest repeat one kernel with like arguments. Once a variant has come twice in a row,
// dispatches need no lookup until something changes that tells variants apart.
#pragma once

#include <array>
#include <span>
#include <utility>

#include "state/kernel.h"

namespace vkpulse {

class Repetition {
  public:
    [[nodiscard]] bool going_on() const { return going_on_; }
    [[nodiscard]] bool goes_on_with(uint32_t x, uint32_t y, uint32_t z) const {
        return going_on_ && grid_[0] == x && grid_[1] == y && grid_[2] == z;
    }
    [[nodiscard]] uint32_t variant() const { return variant_; }

    // The bits of a word that has been pushed, whose change would make another variant.
    [[nodiscard]] uint32_t telling_bits(size_t word) const { return telling_bits_[word]; }

    bool comes_again(const Variant& variant) { return std::exchange(latest_, &variant) == &variant; }

    // Of the variant that came again. Its kernel reads the first `read` of the words that were pushed.
    void begin(const Grid& grid, std::span<const uint32_t> pushed, size_t read) {
        going_on_ = true;
        variant_ = latest_->id;
        grid_ = grid;
        for (size_t i = 0; i < pushed.size(); ++i) {
            telling_bits_[i] = i < read ? kept_bits(latest_->precision[grid.size() + i], pushed[i]) : 0;
        }
    }

    void end() { going_on_ = false; }

  private:
    bool going_on_ = false;
    uint32_t variant_ = 0;
    const Variant* latest_ = nullptr;
    Grid grid_{};
    std::array<uint32_t, kMaxPushWords> telling_bits_{};
};

}  // namespace vkpulse
