// A program that restricts itself, as the GPU process of a browser does.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <optional>

#include "scenarios/scenario.h"

namespace {

// For memory, for threads that wait and end, and for files that are already open.
std::vector<uint32_t> ordinary_calls() {
    std::vector<uint32_t> calls{SYS_brk,           SYS_munmap,          SYS_mremap,         SYS_mprotect,
                                SYS_madvise,       SYS_futex,           SYS_sched_yield,    SYS_clock_nanosleep,
                                SYS_clock_gettime, SYS_getpid,          SYS_gettid,         SYS_exit,
                                SYS_exit_group,    SYS_restart_syscall, SYS_rt_sigprocmask, SYS_read,
                                SYS_write,         SYS_lseek,           SYS_fstat,          SYS_close};
#ifdef SYS_newfstatat
    calls.insert(calls.end(), {SYS_mmap, SYS_newfstatat});
#endif
    if (std::getenv("VKPULSE_OUTPUT") != nullptr)
        calls.insert(calls.end(), {SYS_pread64, SYS_pwrite64, SYS_ftruncate, SYS_prlimit64, SYS_rt_sigaction});
    return calls;
}

// On all threads. The listed calls get one action, and all others the other.
void install_filter(const std::vector<uint32_t>& calls, uint32_t listed, uint32_t others) {
    std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const uint32_t call : calls) {
        code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        code.push_back(BPF_STMT(BPF_RET | BPF_K, listed));
    }
    code.push_back(BPF_STMT(BPF_RET | BPF_K, others));
    const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0) {
        throw Unsupported("the kernel takes no seccomp filter");
    }
}

struct Gpu {
    Device device;
    Worker worker{device};
    VkCommandBuffer buffer = worker.begin().step(create_kernel(device, "work")).finish();
};

// On a thread with a real-time priority that is pinned to one core, as that of an audio or a render loop.
void open_in_real_time(std::optional<Gpu>& gpu) {
    std::thread([&] {
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        const sched_param lowest{1};
        if (sched_setaffinity(0, sizeof one, &one) == 0 && sched_setscheduler(0, SCHED_FIFO, &lowest) == 0)
            gpu.emplace();
    }).join();
    if (!gpu) throw Unsupported("there is no right to a real-time priority");
}

void restrict_process(const std::string& how) {
    if (how == "filter") {
        if (sizeof(void*) < 8) throw Unsupported("32-bit systems have other system calls");
        install_filter(ordinary_calls(), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    } else if (how == "filter-sockets") {
        install_filter({SYS_socket, SYS_socketpair, SYS_accept4}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    } else if (how == "filter-nothing") {
        install_filter({}, SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW);
    } else if (how == "alone") {
        // It fails for the same reasons as CLONE_NEWUSER, but needs no rights and can be repeated.
        if (unshare(CLONE_THREAD | CLONE_SIGHAND) != 0) throw std::runtime_error("the process has other threads");
    } else if (how == "unshare") {
        if (unshare(CLONE_NEWUSER) == 0) return;
        if (errno != EINVAL) throw Unsupported("user namespaces are not allowed");
        throw std::runtime_error("the process has other threads");
    } else {
        const rlim_t most = std::stoul(how);
        const rlimit limit{most, most};
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

// Takes its steps from the arguments or, without any, from its input, where it answers each with "done".
Checksum sandbox(const Arguments& arguments) {
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    std::optional<Gpu> gpu;
    Checksum checksum{};
    const auto take = [&](const std::string& step) {
        if (step == "open") {
            gpu.emplace();
        } else if (step == "open-in-real-time") {
            open_in_real_time(gpu);
        } else if (step == "close") {
            gpu.reset();
        } else if (step == "instance") {
            create_instance();
        } else if (step == "work") {
            gpu.value().worker.run({gpu->buffer});
            checksum = gpu->worker.storage.checksum();
        } else if (step == "labels") {
            const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = "label"};
            // Enough for a trace to grow several times.
            for (int count = 0; count < 10'000; ++count) {
                vkQueueBeginDebugUtilsLabelEXT(gpu.value().worker.queue, &label);
                vkQueueEndDebugUtilsLabelEXT(gpu->worker.queue);
            }
        } else if (step == "rest") {
            sleep_ms(1200);  // Longer than any period of the layer's threads.
        } else if (step == "filter" && gpu && gpu->device.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) {
            throw Unsupported("the filter allows only the system calls of lavapipe");
        } else {
            restrict_process(step);
        }
    };
    for (const std::string& step : arguments.words) take(step);
    for (std::string step; arguments.words.empty() && std::cout << "done\n" << std::flush && std::cin >> step;)
        take(step);
    return checksum;
}

}  // namespace

Scenarios sandbox_scenarios() {
    return {{"sandbox", "[open|close|instance|work|labels|rest|filter[-sockets|-nothing]|alone|unshare|LIMIT]...",
             sandbox}};
}
