#pragma once

#include <sys/mman.h>

#include <new>

// A value in pages of its own that are sealed once it is filled, so that a layer which edits it in place crashes.
template <class Value>
class ReadOnly {
  public:
    explicit ReadOnly(const auto& fill)
        : pages_(mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
        if (pages_ == MAP_FAILED) {
            throw std::bad_alloc();
        }
        fill(*new (pages_) Value{});
        mprotect(pages_, sizeof(Value), PROT_READ);
    }
    ReadOnly(const ReadOnly&) = delete;
    ReadOnly& operator=(const ReadOnly&) = delete;
    ~ReadOnly() { munmap(pages_, sizeof(Value)); }

    const Value* operator->() const { return static_cast<const Value*>(pages_); }

  private:
    void* pages_;
};
