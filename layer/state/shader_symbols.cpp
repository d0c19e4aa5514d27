#include "state/shader_symbols.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "common/spirv.h"

namespace vkpulse {
namespace {

constexpr size_t kMostAddedBytes = 256;

// A search takes about a millisecond, which is wasted on programs that load their shaders from files.
constexpr int kMostMissesInARow = 32;

using Symbol = ElfW(Sym);

struct Search {
    std::span<const uint32_t> code;
    std::array<char, 256> name{};
};

bool holds_all_of(std::span<const uint32_t> code, const char* original, size_t size) {
    if (std::memcmp(code.data(), original, sizeof(uint32_t)) != 0) return false;
    size_t matched = spirv::kHeaderWords * sizeof(uint32_t);
    spirv::for_each_instruction(code, [&](uint32_t /*opcode*/, std::span<const uint32_t> operands) {
        const size_t bytes = sizeof(uint32_t) + operands.size_bytes();
        if (matched + bytes <= size && std::memcmp(operands.data() - 1, original + matched, bytes) == 0)
            matched += bytes;
    });
    return matched == size;
}

class LoadedObject {
  public:
    explicit LoadedObject(const dl_phdr_info& info)
        : base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

    // Null unless all of it lies in a readable segment.
    template <typename T>
    [[nodiscard]] const T* at(uintptr_t offset, size_t size = sizeof(T)) const {
        const bool readable = std::ranges::any_of(segments_, [&](const auto& segment) {
            return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && offset >= segment.p_vaddr &&
                   offset + size <= segment.p_vaddr + segment.p_memsz;
        });
        return readable ? reinterpret_cast<const T*>(base_ + offset) : nullptr;  // NOLINT(performance-no-int-to-ptr)
    }

    template <typename T>
    [[nodiscard]] const T* table(int tag) const {
        const auto dynamic = std::ranges::find(segments_, uint32_t{PT_DYNAMIC}, &ElfW(Phdr)::p_type);
        const auto* entry = dynamic != segments_.end() ? at<ElfW(Dyn)>(dynamic->p_vaddr) : nullptr;
        while (entry != nullptr && entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
        if (entry == nullptr || entry->d_tag == DT_NULL) return nullptr;
        // Some loaders have added the base address already.
        return at<T>(entry->d_un.d_ptr >= base_ ? entry->d_un.d_ptr - base_ : entry->d_un.d_ptr);
    }

    // Only the hash table tells how many there are: the last chain ends with the last symbol.
    [[nodiscard]] std::span<const Symbol> exported_symbols() const {
        const auto* symbols = table<Symbol>(DT_SYMTAB);
        const auto* header = table<uint32_t>(DT_GNU_HASH);
        if (symbols == nullptr || header == nullptr || header[0] == 0) return {};
        const uint32_t first = header[1];
        const std::span buckets(header + 4 + (header[2] * (sizeof(ElfW(Addr)) / 4)), header[0]);
        const uint32_t* chains = buckets.data() + buckets.size();
        uint32_t last = std::ranges::max(buckets);
        if (last == 0 || last < first) return {};
        while ((chains[last - first] & 1) == 0) ++last;
        return {symbols + first, symbols + last + 1};
    }

  private:
    uintptr_t base_;
    std::span<const ElfW(Phdr)> segments_;
};

int search_object(dl_phdr_info* info, size_t /*size*/, void* context) {
    Search& search = *static_cast<Search*>(context);
    const LoadedObject object(*info);
    const size_t most = search.code.size_bytes();
    const size_t least = std::max(most - std::min(most, kMostAddedBytes), most / 2);
    for (const Symbol& symbol : object.exported_symbols()) {
        if (symbol.st_size < least || symbol.st_size > most || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT) continue;
        const auto* original = object.at<char>(symbol.st_value, symbol.st_size);
        const auto* names = object.table<char>(DT_STRTAB);
        if (original == nullptr || names == nullptr || !holds_all_of(search.code, original, symbol.st_size)) continue;
        std::strncpy(search.name.data(), names + symbol.st_name, search.name.size() - 1);
        return 1;
    }
    return 0;
}

}  // namespace

std::string symbol_of_shader(std::span<const uint32_t> code) {
    static constinit std::atomic<int> misses = 0;
    if (code.size() <= 2 * spirv::kHeaderWords || misses >= kMostMissesInARow) return {};
    Search search{code};
    misses = dl_iterate_phdr(search_object, &search) != 0 ? 0 : misses + 1;
    return search.name.data();
}

}  // namespace vkpulse
