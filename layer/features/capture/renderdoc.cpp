// RenderDoc, told that one submit is a frame. Starting and ending both wait until the device is idle.
#include "features/capture/renderdoc.h"

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/device.h"
#include "features/capture/renderdoc_api.h"
#include "features/capture/renderdoc_port.h"

namespace vkpulse {
namespace {

constexpr uint64_t kLeastRoom = 1 << 20;

// Null unless the function belongs to RenderDoc.
renderdoc::GetApi api_beside(PFN_vkGetInstanceProcAddr function) {
    Dl_info owner{};
    if (dladdr(reinterpret_cast<void*>(function), &owner) == 0) return nullptr;
    void* library = dlopen(owner.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    const auto found = reinterpret_cast<renderdoc::GetApi>(dlsym(library, "RENDERDOC_GetAPI"));
    // Keeps RenderDoc loaded after the last instance, and with it the table of functions.
    if (found == nullptr) dlclose(library);
    return found;
}

bool is_loaded() {
    void* library = dlopen("librenderdoc.so", RTLD_NOW | RTLD_NOLOAD);
    if (library != nullptr) dlclose(library);
    return library != nullptr;
}

// RenderDoc knows a Vulkan device by its instance.
void* key_of(const Site& site) {
    return loader::dispatch_key(site.device->capabilities.instance);
}

std::string folder_of(const Site& site) {
    return site.stem.substr(0, site.stem.rfind('/'));
}

bool is_full(const std::string& folder) {
    struct statvfs disk{};
    return statvfs(folder.c_str(), &disk) == 0 && uint64_t{disk.f_bavail} * disk.f_frsize < kLeastRoom;
}

class RenderDoc final : public Tool {
  public:
    std::string attach(const loader::InstanceLink& below) override {
        renderdoc::GetApi get_api = nullptr;
        for (const auto* link = &below; link != nullptr && get_api == nullptr; link = link->next) {
            get_api = api_beside(link->get_instance_proc_addr);
        }
        // From below RenderDoc, a capture deadlocks or holds nothing.
        const bool is_above = get_api == nullptr && is_loaded();
        dlerror();  // The program must not find our failures there.
        if (is_above || get_api != nullptr) renderdoc::keep_port_local();
        if (is_above) {
            return "RenderDoc's layer is above vkpulse's. Move RenderDoc's manifest to a folder that the loader "
                   "searches later, such as ~/.local/share/vulkan/implicit_layer.d, and use 'vkpulse env'";
        }
        if (get_api == nullptr) {
            return "RenderDoc's layer is not loaded. Install RenderDoc, and start the program with "
                   "ENABLE_VULKAN_RENDERDOC_CAPTURE=1";
        }
        if (get_api(renderdoc::kVersion, reinterpret_cast<void**>(&api_)) != 1) {
            return "this RenderDoc is too old. Install 1.4 or newer";
        }
        // The program keeps its picture and its keys.
        api_->MaskOverlayBits(0, 0);
        api_->SetCaptureKeys(nullptr, 0);
        return {};
    }

    std::string begin(const Site& site) override {
        if (api_->IsFrameCapturing() != 0) return "RenderDoc is taking another capture. Ask again when that has ended";
        api_->StartFrameCapture(key_of(site), nullptr);
        if (api_->IsFrameCapturing() != 0) return {};
        return "RenderDoc did not start a capture. Its log, in /tmp/RenderDoc, may say why";
    }

    std::optional<Outcome> end(const Site& site, Moment moment) override {
        if (site.may_block) {
            if (moment != Moment::Closing) return std::nullopt;
            return Outcome{.reason = "the program ended while the chosen work still waited for a semaphore"};
        }
        // The program may take captures of its own.
        const std::string usual = api_->GetCaptureFilePathTemplate();
        const uint32_t index = api_->GetNumCaptures();
        api_->SetCaptureFilePathTemplate(site.stem.c_str());
        const bool ended = api_->EndFrameCapture(key_of(site), nullptr) != 0;
        api_->SetCaptureFilePathTemplate(usual.c_str());

        const std::string file = path_of(index);
        // RenderDoc reports success for a file that it could not finish.
        const bool full = is_full(folder_of(site));
        if (ended && !full && access(file.c_str(), R_OK) == 0) {
            api_->SetCaptureFileComments(file.c_str(), site.title.c_str());
            return Outcome{.file = file};
        }
        unlink((site.stem + "_capture.rdc").c_str());
        if (file.starts_with(site.stem)) unlink(file.c_str());
        const std::string folder = folder_of(site);
        const std::string disk = "the disk that holds " + folder.substr(0, folder.rfind('/'));
        if (full) return Outcome{.reason = disk + " is full. Make room there"};
        return Outcome{.reason = "RenderDoc wrote no file. Either " + disk +
                                 " has too little room, or its log, in /tmp/RenderDoc, says why"};
    }

  private:
    [[nodiscard]] std::string path_of(uint32_t index) const {
        uint32_t length = 0;
        if (api_->GetCapture(index, nullptr, &length, nullptr) == 0 || length == 0) return {};
        std::string path(length, '\0');
        api_->GetCapture(index, path.data(), &length, nullptr);
        path.pop_back();
        return path;
    }

    renderdoc::Api* api_ = nullptr;
};

}  // namespace

std::unique_ptr<Tool> make_renderdoc() {
    return std::make_unique<RenderDoc>();
}

}  // namespace vkpulse
