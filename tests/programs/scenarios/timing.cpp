// Programs with planted costs, gaps and rhythms.
#include <cstdio>
#include <optional>

#include "scenarios/canvas.h"
#include "scenarios/scenario.h"

namespace {

// Records anew and waits, `submits` times.
Checksum repeat(Worker& worker, uint32_t submits, const std::function<void(Commands&, uint32_t)>& record) {
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t submit = 0; submit < submits; ++submit) {
        Commands commands = worker.begin(buffer, one_time);
        record(commands, submit);
        worker.run({commands.finish()});
    }
    return worker.storage.checksum();
}

Checksum planted(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const uint32_t unit = arguments.number(1, 1000);
    VkPipeline one = create_kernel(device, "one", unit);
    VkPipeline three = create_kernel(device, "three", 3 * unit);
    VkPipeline six = create_kernel(device, "six", 6 * unit);
    std::optional<Canvas> canvas;
    if (arguments.words.size() > 2 && arguments.choice(2, {"after-pass"}) == "after-pass") {
        canvas.emplace(worker, Rendering::classic);
    }
    return repeat(worker, arguments.number(0, 20), [&](Commands& commands, uint32_t) {
        if (canvas) {
            const VkRenderPassBeginInfo pass = canvas->pass_info();
            vkCmdBeginRenderPass(commands.full_barrier().buffer, &pass, VK_SUBPASS_CONTENTS_INLINE);
            canvas->draw(commands.buffer);
            vkCmdEndRenderPass(commands.buffer);
        }
        commands.step(one).step(three).step(six);
    });
}

// No barrier separates the two, which cost 1:20.
Checksum overlapping_pair(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const Buffer other(device, Worker::storage_size);
    const uint32_t unit = arguments.number(1, 500);
    VkPipeline light = create_kernel(device, "light", unit);
    VkPipeline heavy = create_kernel(device, "heavy", 20 * unit);
    const Checksum checksum = repeat(worker, arguments.number(0, 20), [&](Commands& commands, uint32_t) {
        commands.dispatch(light).use(other).dispatch(heavy);
    });
    return combine(checksum, other.checksum());
}

Checksum shapes_by_grid() {
    Device device;
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "sized", 100);
    return repeat(worker, 10, [&](Commands& commands, uint32_t) {
        commands.step(kernel, 1).step(kernel, 8).step(kernel, 8).step(kernel, 64).step(kernel, 64).step(kernel, 64);
    });
}

// One word sets the cost. Another differs every time and explains nothing.
Checksum shapes_by_push_constant() {
    Device device;
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "pushed");
    return repeat(worker, 30, [&](Commands& commands, uint32_t submit) {
        commands.step(kernel, 8, {.counter = 3 * submit, .extra_rounds = 100});
        commands.step(kernel, 8, {.counter = (3 * submit) + 1, .extra_rounds = 10'000});
        commands.step(kernel, 8, {.counter = (3 * submit) + 2, .extra_rounds = 100});
    });
}

// The GPU idles between "before" and "after": either nothing has been submitted, or it waits for a signal.
Checksum bubble(const Arguments& arguments) {
    const bool semaphore = arguments.choice(0, {"cpu", "semaphore"}) == "semaphore";
    const uint32_t milliseconds = arguments.number(1, 200);
    Device device({.timeline = true});
    Worker worker(device);
    const Timeline timeline(device);
    VkCommandBuffer before = worker.begin().step(create_kernel(device, "before")).end();
    VkCommandBuffer after = worker.begin().step(create_kernel(device, "after")).finish();
    worker.run({before});
    if (semaphore) {
        worker.submit(after, timeline, 1, 2);
        sleep_ms(milliseconds);
        timeline.signal(1);
    } else {
        sleep_ms(milliseconds);
        worker.submit(after, timeline, 0, 2);
    }
    timeline.wait(2);
    return worker.storage.checksum();
}

// Among 50 common dispatches a submit, "rare" is in every 100th submit and "late" only in the last.
Checksum rare_and_late(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const uint32_t submits = arguments.number(0, 300);
    VkPipeline common = create_kernel(device, "common");
    VkPipeline rare = create_kernel(device, "rare");
    VkPipeline late = create_kernel(device, "late");
    return repeat(worker, submits, [&](Commands& commands, uint32_t submit) {
        for (int dispatch = 0; dispatch < 50; ++dispatch) {
            commands.step(common, 1);
        }
        if (submit % 100 == 90) {
            commands.step(rare, 1);
        }
        if (submit + 1 == submits) {
            commands.step(late, 1);
        }
    });
}

// After enough work to spend the opening credit, something new comes that chance would not sample.
Checksum surprise(const Arguments& arguments) {
    const std::string kind = arguments.choice(0, {"grid", "secondary", "kept"});
    Device device;
    Worker worker(device);
    VkPipeline common = create_kernel(device, "common");
    VkPipeline late = create_kernel(device, "late");
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t submit = 0; submit < 100; ++submit) {
        Commands commands = worker.begin(buffer, kind == "kept" ? 0 : one_time);
        for (uint32_t dispatch = 0; dispatch < 50; ++dispatch) {
            commands.step(common, 1, {.counter = (50 * submit) + dispatch});
        }
        worker.run({commands.finish()});
    }
    if (kind == "grid") {
        worker.run({worker.begin(buffer, one_time).step(common, 1).step(common, 64).step(common, 1).finish()});
    } else if (kind == "secondary") {
        VkCommandBuffer secondary = worker.begin_secondary().step(late, 1).end();
        worker.run({worker.begin(buffer, one_time).step(common, 1).execute({secondary}).finish()});
    } else {
        worker.begin(buffer, 0).step(late, 1).finish();
        for (int submit = 0; submit < 2000; ++submit) {
            worker.run({buffer});
        }
    }
    return worker.storage.checksum();
}

// Four equal kernels take turns, one a submit. A sampler with an even stride would never see some of them.
Checksum periodic(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const std::array phases{create_kernel(device, "phase0"), create_kernel(device, "phase1"),
                            create_kernel(device, "phase2"), create_kernel(device, "phase3")};
    return repeat(worker, arguments.number(0, 1000), [&](Commands& commands, uint32_t submit) {
        for (int dispatch = 0; dispatch < 15; ++dispatch) {
            commands.step(phases.at(submit % phases.size()), 1);
        }
    });
}

// Long runs of like dispatches, in which the kernel, the grid and two push constants change at their own paces.
Checksum drifting() {
    Device device;
    Worker worker(device);
    const std::array kernels{create_kernel(device, "even"), create_kernel(device, "odd")};
    return repeat(worker, 60, [&](Commands& commands, uint32_t submit) {
        for (uint32_t index = 0; index < 200; ++index) {
            commands.step(kernels.at(index / 45 % 2), 1 + (index / 17 % 2),
                          {.counter = (5 * index) + (submit % 5), .extra_rounds = index / 11 % 3});
        }
    });
}

// Prints "ready" after its first submit, and runs until it is killed unless it is given a number of submits.
Checksum service(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    VkPipeline decode = create_kernel(device, "decode", 100);
    VkPipeline infer = create_kernel(device, "infer", 600);
    VkPipeline encode = create_kernel(device, "encode", 300);
    return repeat(worker, arguments.number(1, UINT32_MAX), [&](Commands& commands, uint32_t submit) {
        if (submit == 1) {
            std::puts("ready");
            std::fflush(stdout);
        }
        sleep_ms(arguments.number(0, 10));
        commands.step(decode).step(infer).step(encode);
    });
}

}  // namespace

Scenarios timing_scenarios() {
    return {{"planted", "[SUBMITS [ROUNDS [after-pass]]]", planted},
            {"overlapping-pair", "[SUBMITS [ROUNDS]]", overlapping_pair},
            {"shapes-by-grid", shapes_by_grid},
            {"shapes-by-push-constant", shapes_by_push_constant},
            {"bubble", "cpu|semaphore [MILLISECONDS]", bubble},
            {"rare-and-late", "[SUBMITS]", rare_and_late},
            {"surprise", "grid|secondary|kept", surprise},
            {"periodic", "[SUBMITS]", periodic},
            {"drifting", drifting},
            {"service", "[PAUSE_MILLISECONDS [SUBMITS]]", service}};
}
