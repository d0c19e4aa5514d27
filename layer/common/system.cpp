#include "common/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "common/cancellation.h"
#include "common/hash.h"

namespace vkpulse {
namespace {

thread_local bool private_descriptors = false;

// Older C libraries lack the name. The call came with Linux 5.9, with one number on every architecture.
bool close_descriptors(unsigned first, unsigned last, unsigned flags = 0) {
    constexpr long kCloseRange = 436;
    return syscall(kCloseRange, first, last, flags) == 0;
}

// Copies of the program's descriptors would keep its pipes open.
bool unshare_all_but(const std::vector<int>& sorted) {
    constexpr unsigned kUnshare = 2;
    if (close_descriptors(sorted.back() + 1, ~0U, kUnshare)) {
        int next = 0;
        for (const int file : sorted) {
            if (next < file) close_descriptors(next, file - 1);
            next = file + 1;
        }
        return true;
    }
    const char* const own = "/proc/thread-self/fd";
    if (access(own, R_OK) != 0 || unshare(CLONE_FILES) != 0) return false;
    close(STDIN_FILENO);  // Room for the listing.
    if (DIR* listing = opendir(own)) {
        while (const dirent* entry = readdir(listing)) {
            const int file = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
            if (file != dirfd(listing) && !std::ranges::binary_search(sorted, file)) close(file);
        }
        closedir(listing);
    }
    return true;
}

}  // namespace

SignalsBlocked::SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSYS);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() {
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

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
    // No stream that came through exec is marked close-on-exec: this is a file that took a closed stream's number.
    if (fcntl(STDERR_FILENO, F_GETFD) != 0) return;

    constexpr std::string_view kPrefix = "vkpulse: ";
    std::array<char, 2048> line{};
    char* end = std::ranges::copy(kPrefix, line.data()).out;
    // It may quote a setting.
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
    end = std::ranges::replace_copy_if(message.substr(0, line.size() - kPrefix.size() - 1), end, is_control, '?').out;
    *end++ = '\n';

    const Uncancellable uncancellable;
    const SignalsBlocked blocked;
    if (write(STDERR_FILENO, line.data(), end - line.data()) < 0 && (errno == EPIPE || errno == EFBIG)) {
        // Neither a closed pipe nor a log at its limit of size may end the program on our account.
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
        const timespec at_once{};
        sigtimedwait(&raised, nullptr, &at_once);
    }
}

bool standard_streams_are_open() {
    return std::ranges::all_of(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                               [](int file) { return fcntl(file, F_GETFD) >= 0; });
}

std::string read_start(const char* path, size_t most) {
    const Uncancellable uncancellable;
    std::string text(most, '\0');
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const ssize_t size = file < 0 ? 0 : read(file, text.data(), text.size());
    if (file >= 0) close(file);
    text.resize(size < 0 ? 0 : size);
    return text;
}

std::string command_line() {
    return read_start("/proc/self/cmdline", 4096);
}

void take_private_descriptors(std::initializer_list<int*> kept) {
    std::vector<int> sorted;
    for (const int* file : kept) sorted.push_back(*file);
    std::ranges::sort(sorted);
    private_descriptors = unshare_all_but(sorted);
    if (!private_descriptors) return;
    // What a library prints must not land in a socket.
    for (int file = 0; file <= STDERR_FILENO; ++file) open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int* file : kept) close(std::exchange(*file, fcntl(*file, F_DUPFD_CLOEXEC, 0)));
}

bool has_private_descriptors() {
    return private_descriptors;
}

bool has_room_for(size_t count) {
    std::vector<int> files;
    std::vector<std::jthread> threads;
    std::promise<void> all_started;
    const std::shared_future<void> released = all_started.get_future();
    files.reserve(count);
    threads.reserve(count);
    bool room = true;
    try {
        while (room && files.size() < count) {
            room = files.emplace_back(eventfd(0, EFD_CLOEXEC)) >= 0;
            threads.emplace_back([released] { released.wait(); });
        }
    } catch (const std::exception&) {
        room = false;
    }
    all_started.set_value();
    for (const int file : files) {
        if (file >= 0) close(file);
    }
    return room;
}

int descriptor_limit() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace vkpulse
