// Writes one dispatch into a file: the facts as Vulkan has them, and the bytes. The controller makes a snapshot of it.
#pragma once

#include "features/lift/command_log.h"
#include "features/lift/saved_contents.h"
#include "output/json.h"

namespace vkpulse {

class LiftedDispatch {
  public:
    // When all that precedes the dispatch has been submitted.
    LiftedDispatch(const Queue& queue, QueueReader& reader, const ImageLayouts& layouts,
                   const LoggedDispatch& dispatch);
    // When the dispatch itself has.
    void finish();

    [[nodiscard]] const std::string& path() const { return file_.path(); }

  private:
    void add_grid();
    void add_pipeline();
    std::string save(const ResolvedBinding& binding);
    void save(const BufferRange& range, JsonObject& facts);
    void save(const Descriptor& image, bool in_array, JsonObject& facts);
    bool read(const BufferRange& range, std::byte* bytes);

    const Queue& queue_;
    QueueReader& reader_;
    const LoggedDispatch& dispatch_;
    LiftFile file_;
    SavedContents contents_;
    JsonObject facts_;
};

}  // namespace vkpulse
