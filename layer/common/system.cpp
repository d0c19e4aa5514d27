#include "common/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "common/hash.h"

namespace vkpulse {
namespace {

class SignalsBlocked {
  public:
    SignalsBlocked() {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;

  private:
    sigset_t before_{};
};

}  // namespace

uint32_t thread_id() {
    thread_local const auto id = static_cast<uint32_t>(syscall(SYS_gettid));
    return id;
}

double random_fraction() {
    thread_local uint64_t state = combine(now_ns(), thread_id());
    state += kGoldenRatio;
    return static_cast<double>(scramble(state) >> 11) * 0x1p-53;
}

void warn(std::string_view message) noexcept {
    const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
    const std::array parts{part("vkpulse: "), part(message), part("\n")};
    const SignalsBlocked blocked;
    if (writev(STDERR_FILENO, parts.data(), parts.size()) < 0 && errno == EPIPE) {
        // A closed pipe must not end the program on our account.
        sigset_t broken_pipe;
        sigemptyset(&broken_pipe);
        sigaddset(&broken_pipe, SIGPIPE);
        const timespec at_once{};
        sigtimedwait(&broken_pipe, nullptr, &at_once);
    }
}

std::string command_line() {
    std::string text(4096, '\0');
    const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    const ssize_t size = file < 0 ? 0 : read(file, text.data(), text.size());
    if (file >= 0) close(file);
    text.resize(size < 0 ? 0 : size);
    return text;
}

void start_thread(const char* name, std::function<void()> body) {
    const SignalsBlocked inherited;
    std::thread([name, body = std::move(body)] {
        pthread_setname_np(pthread_self(), name);
        body();
    }).detach();
}

}  // namespace vkpulse
