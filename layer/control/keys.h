// The target's folder of CURVE keys, as `vkpulse keys` makes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vkpulse {

// Keys are in Z85, ZeroMQ's text form.
inline constexpr size_t kKeyLength = 40;

class Keys {
  public:
    // Throws std::runtime_error unless there is a secret key and at least one controller.
    explicit Keys(std::string folder);

    [[nodiscard]] const std::string& secret() const { return secret_; }

    // Read anew each time, so that keys can be added and withdrawn while the program runs.
    [[nodiscard]] std::vector<std::string> authorized() const;

  private:
    std::string folder_;
    std::string secret_;
};

}  // namespace vkpulse
