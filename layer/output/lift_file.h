// The file in which the layer hands lifted dispatches to a controller. See docs/internals/snapshots.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace vkpulse {

// For its owner alone, and deleted with this object. It throws std::system_error.
class LiftFile {
  public:
    explicit LiftFile(const std::string& folder);
    ~LiftFile();
    LiftFile(const LiftFile&) = delete;
    LiftFile& operator=(const LiftFile&) = delete;

    // What to tell the user of such an error.
    static std::string refusal(const std::string& folder, const std::system_error& error) {
        return "the program cannot write to " + folder + ": " + error.what() +
               ". Set VKPULSE_CAPTURE_FOLDER to a folder with room";
    }

    // Returns where they begin.
    uint64_t append(std::string_view bytes);
    [[nodiscard]] bool holds(uint64_t place, std::string_view bytes) const;

    // Each ends one dispatch's entry, and a file may have several.
    void end_entry(std::string_view facts);
    void append_entries_of(const std::string& other);

    [[nodiscard]] const std::string& path() const { return path_; }

  private:
    std::string path_;
    int descriptor_;
    uint64_t size_ = 0;
    uint64_t entry_start_ = 0;
};

}  // namespace vkpulse
