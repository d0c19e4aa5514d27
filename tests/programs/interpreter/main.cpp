// Usage: interpreter 1.0|1.3|transfer QUEUES none|classic|dynamic
// Runs scripts from standard input on one device, whose last argument says how it renders. A script starts with
// "THREADS OBJECTS LINES", and each of its lines is "THREAD VERB NUMBER...". Answers start with "@".
#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>
#include <thread>

#include "interpreter/state.h"

State::State(Device& device, const std::string& rendering)
    : device(device),
      grids(device, most_groups * sizeof(VkDispatchIndirectCommand), Memory::host,
            VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT) {
    for (VkQueue handle : device.queues) {
        queues.emplace_back().handle = handle;
    }
    while (storages.size() < storage_count) {
        storages.emplace_back(device, storage_bytes);
    }
    for (uint32_t word = 0; word < grids.words.size(); ++word) {
        grids.words[word] = word % 3 == 0 ? (word / 3) + 1 : 1;
    }
    if (rendering != "none") {
        painter = std::make_unique<Worker>(device);
        canvas = std::make_unique<Canvas>(*painter, rendering == "dynamic" ? Rendering::dynamic : Rendering::classic);
    }
}

namespace {

struct Line {
    Verb verb;
    std::vector<uint32_t> numbers;
};

template <typename Values = std::initializer_list<uint64_t>>
void answer(const char* what, uint64_t subject, const Values& values) {
    std::string line = "@ " + std::string(what) + " " + std::to_string(subject);
    for (const uint64_t value : values) {
        line += " " + std::to_string(value);
    }
    std::cout << line + "\n" << std::flush;
}

// Holds up this thread, and no other, until a line of input says that a controller has acted.
void ask(const Step& step) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    answer("ask", step[0], {});
    std::string reply;
    std::getline(std::cin, reply);
}

Verbs all_verbs() {
    Verbs verbs{{"ask", ask},
                {"meet", [](const Step& s) { s.state.meeting->arrive_and_wait(); }},
                {"check", [](const Step& s) { answer("output", s[0], s.storage(0).words); }},
                {"exit", [](const Step&) { std::exit(0); }},
                {"vanish", [](const Step&) { _exit(0); }}};
    for (const auto family : {command_verbs, object_verbs, queue_verbs}) {
        verbs.merge(family());
    }
    return verbs;
}

std::vector<std::vector<Line>> read_script(uint32_t threads, uint32_t lines) {
    const Verbs verbs = all_verbs();
    std::vector<std::vector<Line>> script(threads);
    for (std::string text; lines > 0 && std::getline(std::cin >> std::ws, text); --lines) {
        std::istringstream words(text);
        uint32_t thread = 0;
        std::string verb;
        if (!(words >> thread >> verb) || thread >= threads || !verbs.contains(verb)) {
            throw std::runtime_error("cannot understand the line: " + text);
        }
        using Numbers = std::istream_iterator<uint32_t>;
        script[thread].push_back({verbs.at(verb), {Numbers(words), Numbers()}});
    }
    return script;
}

void run_thread(State& state, size_t thread, const std::vector<Line>& lines) {
    answer("thread", thread, {static_cast<uint64_t>(gettid())});
    std::vector<Batch> batches;
    for (const Line& line : lines) {
        line.verb({state, batches, line.numbers});
    }
}

void run_script(State& state, const std::vector<std::vector<Line>>& script, uint32_t objects) {
    state.objects = std::vector<Object>(objects);
    state.meeting.emplace(std::ssize(script));
    for (const Buffer& storage : state.storages) {
        std::iota(storage.words.begin(), storage.words.end(), 0);
    }
    std::vector<std::jthread> others;
    for (size_t thread = 1; thread < script.size(); ++thread) {
        others.emplace_back([&, thread] { run_thread(state, thread, script[thread]); });
    }
    run_thread(state, 0, script.at(0));
    others.clear();
    state.objects = std::vector<Object>();
}

// The layer's part is known where heap_meter is preloaded.
void report_heap() {
    static const auto of_the_layer = reinterpret_cast<uint64_t (*)()>(dlsym(RTLD_DEFAULT, "heap_of_the_layer"));
    const auto whole = mallinfo2();
    answer("heap", of_the_layer != nullptr ? of_the_layer() : 0, {whole.uordblks + whole.hblkhd});
}

// With as many of the queues as the device has.
std::unique_ptr<Device> open_device(Needs needs) {
    const Instance instance = create_instance(needs.vulkan_1_0);
    for (;; --needs.queues) {
        try {
            return std::make_unique<Device>(needs, instance);
        } catch (const Unsupported&) {
            if (needs.queues <= 1) {
                throw;
            }
        }
    }
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) {
        throw std::runtime_error("usage: interpreter 1.0|1.3|transfer QUEUES none|classic|dynamic");
    }
    const std::string kind = argv[1];
    const std::string rendering = argv[3];
    const auto device = open_device({.vulkan_1_0 = kind == "1.0",
                                     .timeline = kind != "1.0",
                                     .synchronization2 = kind != "1.0",
                                     .dynamic_rendering = rendering == "dynamic",
                                     .transfer_only = kind == "transfer",
                                     .queues = static_cast<uint32_t>(std::stoul(argv[2]))});
    State state(*device, rendering);
    for (uint32_t threads = 0, objects = 0, lines = 0; std::cin >> threads >> objects >> lines;) {
        run_script(state, read_script(threads, lines), objects);
        report_heap();
    }
    return 0;
} catch (const Unsupported& lack) {
    std::cerr << lack.what() << '\n';
    return Unsupported::exit_status;
} catch (const std::exception& error) {
    std::cerr << "interpreter: " << error.what() << '\n';
    return 1;
}
