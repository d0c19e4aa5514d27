// The bytes of buffers and images before and after a dispatch, on their way into a file.
#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "features/lift/image_layouts.h"
#include "features/lift/queue_reader.h"
#include "output/lift_file.h"

namespace vkpulse {

// Buffers that alias have the same space.
struct MemoryPlace {
    explicit MemoryPlace(const BufferRange& range);

    uint64_t space;
    VkDeviceSize start;
};

// The size of one aspect's first level, which for a plane may be less than the image's.
VkExtent3D aspect_extent(const TrackedImage& image, VkImageAspectFlags aspect);

class SavedContents {
  public:
    // With `addressable`, it also saves those of them whose addresses it finds in what it saves.
    SavedContents(QueueReader& reader, LiftFile& file, const ImageLayouts& layouts,
                  std::vector<std::shared_ptr<const TrackedBuffer>> addressable);

    // Neither saves a byte twice. The second is false if it left out subresources whose layout is unknown, or that
    // no shader on this queue could read. Such a one may be on its way to another queue family or to the screen, where
    // a transition would spoil it.
    void save(const BufferRange& range);
    bool save(const TrackedImageView& view, uint32_t family, std::optional<VkImageLayout> assumed, bool may_transition);

    void look_for_addresses(std::string_view bytes);
    // Returns the next buffer whose address was found, or null.
    std::shared_ptr<const TrackedBuffer> next_addressed();

    // Reads all of it again.
    void save_changes();
    // The list of pieces, as JSON.
    [[nodiscard]] std::string describe() const;

  private:
    struct Piece {
        std::variant<BufferRange, ImagePart> source;
        uint64_t start;  // In its space or its subresource.
        uint64_t before;
        uint64_t after;  // Both are places in the file, and equal if it did not change.
    };

    struct Candidate {
        std::shared_ptr<const TrackedBuffer> buffer;  // Null once it was found.
        VkDeviceAddress start;
        VkDeviceAddress end;
        VkDeviceAddress highest_end;  // Of this and all before it.
    };

    void save_new(const BufferRange& range);
    void save_subresource(const std::shared_ptr<const TrackedImage>& image, const VkImageSubresource& which,
                          VkImageLayout layout);
    std::string_view add(std::variant<BufferRange, ImagePart> source, uint64_t start);

    QueueReader& reader_;
    LiftFile& file_;
    const ImageLayouts& layouts_;
    std::vector<Piece> pieces_;
    std::map<std::pair<uint64_t, VkDeviceSize>, VkDeviceSize> saved_;  // From a space and a start to the end.
    std::set<std::tuple<uint64_t, VkImageAspectFlags, uint32_t, uint32_t>> saved_subresources_;
    std::vector<Candidate> candidates_;
    std::vector<std::shared_ptr<const TrackedBuffer>> found_;
};

}  // namespace vkpulse
