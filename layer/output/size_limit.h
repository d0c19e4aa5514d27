// When a trace file is to be thinned, and by how much.
#pragma once

#include <sys/resource.h>
#include <sys/statfs.h>

#include <algorithm>
#include <bit>

#include "common/settings.h"
#include "format/thinner.h"

namespace vkpulse {

class SizeLimit {
  public:
    explicit SizeLimit(uint64_t wanted) : wanted_(wanted), bytes_(wanted) {}

    // The trace gets at most half of the room on its disk, which leaves enough for its thinned copy.
    void fit_to_disk(int file, uint64_t length) {
        bytes_ = wanted_;
        if (struct statfs disk{}; fstatfs(file, &disk) == 0 && disk.f_blocks > 0)
            bytes_ = std::min<uint64_t>(bytes_, (length + (uint64_t{disk.f_bavail} * disk.f_bsize)) / 2);
        if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0) bytes_ = std::min<uint64_t>(bytes_, limit.rlim_cur);
        bytes_ = std::max(bytes_, Settings::kLeastMaxSize);
    }

    [[nodiscard]] bool is_near(uint64_t length) const { return length >= start(); }
    // The polling thread has not kept up, or there is none.
    [[nodiscard]] bool is_urgent(uint64_t length) const { return length >= start() + (bytes_ / 16); }
    [[nodiscard]] bool is_reached(uint64_t length) const { return length >= start() + (bytes_ / 6); }

    // The latest detail gets an eighth of the room, and samples of all that is older at most a quarter.
    [[nodiscard]] uint64_t recent() const { return bytes_ / 8; }
    [[nodiscard]] ThinningPlan plan(uint64_t written) const {
        const uint64_t stride = std::bit_ceil((written / (bytes_ / 4)) + 1);
        return {std::max(stride, least_stride_), bytes_ / 16, 4 * schema::kCommandListSpan};
    }

    // Sums and definitions take room too. What cannot be thinned must not be copied again and again.
    void note_thinned(uint64_t length, uint64_t written) {
        constexpr uint64_t kLargestStride = uint64_t{1} << 40;
        least_stride_ = std::min(plan(written).stride * (length > bytes_ / 8 * 5 ? 2 : 1), kLargestStride);
        not_before_ = length + (length / 8);
    }

  private:
    [[nodiscard]] uint64_t start() const { return std::max(bytes_ / 4 * 3, not_before_); }

    const uint64_t wanted_;
    uint64_t bytes_;
    uint64_t least_stride_ = 1;
    uint64_t not_before_ = 0;
};

}  // namespace vkpulse
