// How processes end and fork.
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "scenarios/scenario.h"

namespace {

void run_and_wait(Worker& worker, VkCommandBuffer buffer, const std::string& how) {
    VkDevice device = worker.device.handle;
    if (worker.device.needs.timeline) {
        const Timeline timeline(worker.device);
        worker.submit(buffer, timeline, 0, 1);
        if (how == "timeline-wait") {
            timeline.wait(1);
            return;
        }
        for (uint64_t value = 0; value == 0; std::this_thread::yield()) {
            check(vkGetSemaphoreCounterValue(device, timeline.handle, &value));
        }
    } else if (how == "fence-wait") {
        worker.submit({buffer}, worker.fence);
        check(vkWaitForFences(device, 1, &worker.fence, VK_TRUE, UINT64_MAX));
    } else if (how == "fence-poll") {
        worker.submit({buffer}, worker.fence);
        while (vkGetFenceStatus(device, worker.fence) == VK_NOT_READY) {
            std::this_thread::yield();
        }
    } else {
        worker.submit({buffer});
        check(how == "queue-idle" ? vkQueueWaitIdle(worker.queue) : vkDeviceWaitIdle(device));
    }
}

// One dispatch and one wait. No Vulkan call follows, so nothing is destroyed.
Checksum ending(const Arguments& arguments) {
    const std::string end = arguments.choice(0, {"return", "_exit", "abort", "kill"});
    const std::string wait = arguments.choice(
        1, {"fence-wait", "fence-poll", "timeline-wait", "timeline-poll", "queue-idle", "device-idle"});
    static auto* const device = new Device({.timeline = wait.starts_with("timeline")});
    Worker worker(*device);
    run_and_wait(worker, worker.begin(one_time).step(create_kernel(*device, "only")).finish(), wait);
    if (end == "return") {
        return worker.storage.checksum();
    }
    print_checksum(worker.storage.checksum());
    if (end == "abort") {
        prctl(PR_SET_DUMPABLE, 0);  // no core file
        std::abort();
    }
    if (end == "kill") {
        std::raise(SIGKILL);
    }
    _exit(0);
}

// The handler is registered before any layer loads, so it runs after their static destructors.
Checksum exit_handler() {
    static Worker* worker = nullptr;
    static VkPipeline kernel{};
    std::atexit([] {
        if (worker != nullptr) {
            worker->run({worker->begin().step(kernel).finish()});
            print_checksum(worker->storage.checksum());
            delete &worker->device;
        }
    });
    worker = new Worker(*new Device);
    kernel = create_kernel(worker->device, "parting");
    worker->run({worker->begin().step(kernel).finish()});
    return worker->storage.checksum();
}

int run_child_with_vulkan() try {
    Device device;
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "child");
    worker.run({worker.begin().step(kernel).step(kernel).step(kernel).finish()});
    print_checksum(worker.storage.checksum());
    return 0;
} catch (const std::exception&) {
    return Unsupported::exit_status;
}

void require_that_children_can_exit(const Device& device) {
    constexpr uint32_t nvidia = 0x10DE;
    if (device.properties.vendorID == nvidia) {
        throw Unsupported("NVIDIA's driver hangs a forked child that exits, with or without a layer");
    }
}

// The parent works before and after the life of its child.
Checksum forks(const Arguments& arguments) {
    const std::string child_does = arguments.choice(0, {"exit", "exec", "vulkan"});
    // Mesa's exit handler would wait in the child for the thread that writes its cache.
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    Device device;
    if (child_does != "exec") require_that_children_can_exit(device);
    Worker worker(device);
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "parent")).finish();
    worker.run({buffer});
    const pid_t child = fork();
    if (child == 0) {
        if (child_does == "exec") {
            execlp("true", "true", nullptr);
        }
        // Not _exit: the exit handlers that a layer left in the parent must be harmless here.
        std::exit(child_does == "vulkan" ? run_child_with_vulkan() : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == Unsupported::exit_status) {
        throw Unsupported("the driver does not work in a forked child");
    }
    if (status != 0) {
        throw std::runtime_error("the child ended with status " + std::to_string(status));
    }
    worker.run({buffer});
    return worker.storage.checksum();
}

// As many programs do on Ctrl-C. The signal lands inside one Vulkan call or another.
Checksum exit_from_signal() {
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    // The driver's threads inherit the mask, so the handler runs on this one.
    pthread_sigmask(SIG_BLOCK, &alarm_only, nullptr);
    Device device;
    const Worker worker(device);
    worker.submit({}, worker.fence);
    check(vkWaitForFences(device.handle, 1, &worker.fence, VK_TRUE, UINT64_MAX));
    std::ignore = std::signal(SIGALRM, [](int) { std::exit(0); });  // NOLINT(bugprone-signal-handler)
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, nullptr);
    ualarm(5000, 0);
    while (true) {
        check(vkGetFenceStatus(device.handle, worker.fence));
    }
}

// Each is two records in the trace, and costs the driver next to nothing.
void label_queue(VkQueue queue, uint32_t times) {
    const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = "label"};
    for (; times > 0; --times) {
        vkQueueBeginDebugUtilsLabelEXT(queue, &label);
        vkQueueEndDebugUtilsLabelEXT(queue);
    }
}

Checksum run_only(Worker& worker) {
    worker.run({worker.begin().step(create_kernel(worker.device, "only")).finish()});
    return worker.storage.checksum();
}

// As a crash handler starts a debugger. It dawdles first, until a thread of the layer's wants the interrupted lock.
Checksum fork_from_signal() {
    static volatile sig_atomic_t forks = 0;
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, nullptr);
    Device device;
    Worker worker(device);
    label_queue(worker.queue, 1);
    std::ignore = std::signal(SIGALRM, [](int) {
        poll(nullptr, 0, 40);
        const pid_t child = fork();
        if (child == 0) _exit(0);
        waitpid(child, nullptr, 0);
        forks = forks + 1;
    });
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, nullptr);
    for (int round = 0; round < 20; ++round) {
        ualarm(200, 0);
        while (forks == round) label_queue(worker.queue, 1);
    }
    return run_only(worker);
}

// As sandboxes make their children: no handlers of fork run. The child exits when the trace has grown.
Checksum bare_clone() {
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    Device device;
    require_that_children_can_exit(device);
    Worker worker(device);
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw std::runtime_error("there is no pipe");
    // The child gets no repairs of the C library's locks, so the other threads have to be at rest.
    sleep_ms(110);
    const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (char nothing = 0; child == 0) {
        alarm(5);
        close(ends[1]);
        std::exit(static_cast<int>(read(ends[0], &nothing, 1)));
    }
    label_queue(worker.queue, 1000);
    close(ends[1]);
    waitpid(child, nullptr, 0);
    label_queue(worker.queue, 1000);
    return run_only(worker);
}

// A thread that is to be cancelled makes calls in which the driver neither waits nor writes. Its trace is gone, so
// the layer has a line to write and a file to close.
Checksum cancelled_thread() {
    Device device;
    Worker worker(device);
    if (const char* const trace = std::getenv("VKPULSE_OUTPUT")) unlink(trace);
    static bool came_through = false;
    const auto body = [](void* queue) -> void* {
        pthread_cancel(pthread_self());
        label_queue(static_cast<VkQueue>(queue), 10'000);
        came_through = true;
        pthread_testcancel();
        return nullptr;
    };
    pthread_t thread{};
    void* result = nullptr;
    pthread_create(&thread, nullptr, body, worker.queue);
    pthread_join(thread, &result);
    if (!came_through || result != PTHREAD_CANCELED) throw std::runtime_error("the thread ended in another place");
    return run_only(worker);
}

// Invalid, but programs get away with it: the loader unloads the driver while the device still exists.
Checksum instance_before_device() {
    Device device;
    Worker worker(device);
    worker.run({worker.begin().step(create_kernel(device, "only")).finish()});
    usleep(500'000);  // A thread of the driver's that is still busy would crash without its code.
    vkDestroyInstance(device.instance.get(), nullptr);
    usleep(200'000);
    _exit(0);
}

}  // namespace

Scenarios process_scenarios() {
    return {{"ending", "return|_exit|abort|kill {fence,timeline}-{wait,poll}|{queue,device}-idle", ending},
            {"exit-handler", exit_handler},
            {"exit-from-signal", exit_from_signal},
            {"fork-from-signal", fork_from_signal},
            {"bare-clone", bare_clone},
            {"cancelled-thread", cancelled_thread},
            {"instance-before-device", instance_before_device},
            {"fork", "exit|exec|vulkan", forks}};
}
