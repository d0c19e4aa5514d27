// Just enough JSON for the facts of a lifted dispatch. Text and bytes go as hexadecimal, so nothing needs escaping.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace vkpulse {

template <char Open, char Close>
class JsonItems {
  public:
    void add(std::string_view json) { items_.append(items_.empty() ? "" : ",").append(json); }
    [[nodiscard]] std::string text() const { return Open + items_ + Close; }

  private:
    std::string items_;
};

using JsonList = JsonItems<'[', ']'>;

class JsonObject {
  public:
    JsonObject& add_json(std::string_view key, std::string_view json) {
        members_.add(std::string("\"").append(key).append("\":").append(json));
        return *this;
    }
    JsonObject& add(std::string_view key, uint64_t number) { return add_json(key, std::to_string(number)); }
    JsonObject& add_numbers(std::string_view key, std::initializer_list<uint32_t> numbers) {
        JsonList list;
        for (const uint32_t number : numbers) list.add(std::to_string(number));
        return add_json(key, list.text());
    }
    JsonObject& add_bytes(std::string_view key, std::string_view bytes) {
        constexpr std::string_view kDigits = "0123456789abcdef";
        std::string quoted = "\"";
        for (const char byte : bytes) quoted.append({kDigits[(byte >> 4) & 15], kDigits[byte & 15]});
        return add_json(key, quoted + '"');
    }

    [[nodiscard]] std::string text() const { return members_.text(); }

  private:
    JsonItems<'{', '}'> members_;
};

}  // namespace vkpulse
