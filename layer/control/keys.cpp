#include "control/keys.h"

#include <dirent.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "common/system.h"

namespace vkpulse {
namespace {

// Empty if the file holds none.
std::string read_key(const std::string& path) {
    constexpr std::string_view kZ85 =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    std::string text = read_start(path.c_str(), 2 * kKeyLength);
    text.erase(text.find_last_not_of(" \r\n") + 1);
    return text.size() == kKeyLength && text.find_first_not_of(kZ85) == std::string::npos ? text : "";
}

}  // namespace

Keys::Keys(std::string folder) : folder_(std::move(folder)) {
    // On one machine, both ends may name the folder that holds both.
    if (access((folder_ + "/target").c_str(), F_OK) == 0) folder_ += "/target";
    secret_ = read_key(folder_ + "/target.key");
    if (secret_.empty()) {
        throw std::runtime_error(folder_ + "/target.key is missing, unreadable or no key; 'vkpulse keys' makes one");
    }
    if (authorized().empty()) {
        throw std::runtime_error(folder_ + "/authorized holds no controller's key; 'vkpulse keys' makes one");
    }
}

std::vector<std::string> Keys::authorized() const {
    std::vector<std::string> keys;
    const std::string folder = folder_ + "/authorized/";
    DIR* listing = opendir(folder.c_str());
    if (listing == nullptr) return keys;
    while (const dirent* entry = readdir(listing)) {
        if (!std::string_view(entry->d_name).ends_with(".pub")) continue;
        if (std::string key = read_key(folder + entry->d_name); !key.empty()) keys.push_back(std::move(key));
    }
    closedir(listing);
    return keys;
}

}  // namespace vkpulse
