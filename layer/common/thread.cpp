#include "common/thread.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "common/cancellation.h"
#include "common/system.h"

namespace vkpulse {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWait = 3s;

void leave_the_starters_scheduling() {
    if (const int policy = sched_getscheduler(0); policy == SCHED_FIFO || policy == SCHED_RR) {
        const sched_param ordinary{};
        sched_setscheduler(0, SCHED_OTHER, &ordinary);
    }
    // The main thread's, which is what taskset gave the process.
    cpu_set_t own{};
    cpu_set_t main{};
    if (sched_getaffinity(0, sizeof own, &own) == 0 && sched_getaffinity(getpid(), sizeof main, &main) == 0 &&
        !CPU_EQUAL(&own, &main)) {
        sched_setaffinity(0, sizeof main, &main);
    }
}

// As in "4711 (name) S 1 4711 4711 0 -1 4194304 ...", where the last number is the flags.
struct TaskStat {
    explicit TaskStat(const std::string& id) {
        constexpr int kFieldsBeforeFlags = 5;
        const std::string text = read_start(("/proc/self/task/" + id + "/stat").c_str(), 256);
        const size_t begin = text.find('(');
        const size_t end = text.rfind(") ");
        if (begin == std::string::npos || end == std::string::npos || end + 3 >= text.size()) return;
        name = text.substr(begin + 1, end - begin - 1);
        state = text[end + 2];
        char* next = const_cast<char*>(text.c_str()) + end + 3;
        for (int field = 0; field <= kFieldsBeforeFlags; ++field) flags = std::strtoull(next, &next, 10);
    }

    [[nodiscard]] bool exiting() const {
        constexpr uint64_t kExiting = 4;  // PF_EXITING
        return (flags & kExiting) != 0 || state == 'Z' || state == 'X';
    }

    std::string name;
    char state = 0;
    uint64_t flags = 0;
};

bool own_thread_is_exiting() {
    const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
    const std::string main = std::to_string(getpid());
    while (const dirent* entry = tasks ? readdir(tasks.get()) : nullptr) {
        if (entry->d_name[0] == '.' || entry->d_name == main) continue;
        const TaskStat task(entry->d_name);
        // One that has vanished meanwhile may have cut the listing short.
        if (task.state == 0 && access((std::string("/proc/self/task/") + entry->d_name).c_str(), F_OK) != 0)
            return true;
        if (task.exiting() && (task.name.starts_with("vkpulse") || task.name.starts_with("ZMQbg"))) return true;
    }
    return false;
}

template <typename Condition>
void sleep_while(const Condition& condition) {
    const Uncancellable uncancellable;
    const auto deadline = std::chrono::steady_clock::now() + 1s;
    while (condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(50us);
}

}  // namespace

Thread::~Thread() {
    if (thread_.joinable()) thread_.detach();
}

void Thread::start(const char* name, std::function<void()> body) {
    const Uncancellable uncancellable;
    std::promise<uint32_t> set_up;
    std::promise<void> ending;
    std::future id = set_up.get_future();
    ended_ = ending.get_future();
    const SignalsBlocked inherited;
    thread_ =
        std::thread([name, body = std::move(body), set_up = std::move(set_up), ending = std::move(ending)]() mutable {
            pthread_setname_np(pthread_self(), name);
            leave_the_starters_scheduling();
            // The C library may read /sys at a thread's first allocation.
            void* volatile first = std::malloc(1);
            std::free(first);
            set_up.set_value(thread_id());
            body();
            ending.set_value();
        });
    id_ = id.wait_for(kLongestWait) == std::future_status::ready ? id.get() : 0;
}

void Thread::await_sleep() const {
    sleep_while([this] {
        const char state = TaskStat(std::to_string(id_)).state;
        return state == 'R' || state == 'D';
    });
}

bool Thread::join() {
    if (!thread_.joinable()) return true;
    const Uncancellable uncancellable;
    if (ended_.wait_for(kLongestWait) != std::future_status::ready) return false;
    thread_.join();
    return true;
}

void await_removal_of_ended_threads() {
    sleep_while(own_thread_is_exiting);
    // The kernel unlists a thread and drops its share of the signal handlers under one lock, which this call takes.
    getpriority(PRIO_PGRP, 0);
}

}  // namespace vkpulse
