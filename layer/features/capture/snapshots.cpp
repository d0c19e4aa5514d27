#include "features/capture/snapshots.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "output/json.h"

namespace vkpulse {
namespace {

std::string cannot_write(const Site& site, const std::system_error& error) {
    return "the program cannot write " + site.stem + ": " + error.what() +
           ". Set VKPULSE_CAPTURE_FOLDER to a folder with room";
}

Outcome keep(const Site& site, const std::string& file) {
    if (std::rename(file.c_str(), site.stem.c_str()) == 0) return {.file = site.stem};
    return {.reason = cannot_write(site, {errno, std::generic_category()})};
}

}  // namespace

std::string Snapshots::begin(const Site& site) {
    outcome_ = {};
    try {
        if (site.several) collected_.emplace(site.stem.substr(0, site.stem.rfind('/')));
    } catch (const std::system_error& error) {
        return cannot_write(site, error);
    }
    return {};
}

void Snapshots::lifted(const Site& site, const Variant& variant, const std::string& file, std::string_view refusal) {
    if (!site.several) outcome_ = file.empty() ? Outcome{.reason = std::string(refusal)} : keep(site, file);
    if (!collected_) return;
    try {
        if (!file.empty()) return collected_->append_entries_of(file);
        collected_->end_entry(JsonObject().add("variant", variant.id).add_bytes("refusal", refusal).text());
    } catch (const std::system_error& error) {
        collected_.reset();
        outcome_.reason = cannot_write(site, error);
    }
}

std::optional<Outcome> Snapshots::end(const Site& site, Moment moment) {
    if (collected_ && moment != Moment::Closing) return std::nullopt;
    if (collected_) outcome_ = keep(site, collected_->path());
    collected_.reset();
    if (outcome_.file.empty() && outcome_.reason.empty())
        outcome_.reason = "its submit failed, or it is no compute dispatch outside a render pass";
    return std::exchange(outcome_, {});
}

}  // namespace vkpulse
