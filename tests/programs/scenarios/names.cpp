// Names and labels.
#include "scenarios/canvas.h"
#include "scenarios/scenario.h"

namespace {

VkDebugUtilsLabelEXT label(const char* name) {
    return {.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = name};
}

void open_label(const Commands& commands, const char* name) {
    const VkDebugUtilsLabelEXT info = label(name);
    vkCmdBeginDebugUtilsLabelEXT(commands.buffer, &info);
}

void close_label(const Commands& commands) {
    vkCmdEndDebugUtilsLabelEXT(commands.buffer);
}

// Each name is given to a kernel and to a label around it.
Checksum hostile_names() {
    Device device;
    Worker worker(device);
    Commands commands = worker.begin();
    for (const std::string& name : std::vector<std::string>{
             "[bold red]markup[/nothing]", "\x1b[2Jescape\x1b]0;title\x07", "=1+formula", "invalid\xff\xfe utf8",
             "<script>tag</script>", "comma, \"quote\"\nnewline", "%s%n{format}", "long" + std::string(70'000, 'g')}) {
        open_label(commands, name.c_str());
        close_label(commands.step(create_kernel(device, name)));
    }
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

// frame (on the queue)
//   outer        in_outer
//     inner      in_inner, and in_secondary from a secondary
//   spanning     in_spanning, in the next buffer
// (none)         unlabelled
// unclosed       in_unclosed
Checksum labels() {
    Device device;
    Worker worker(device);
    const auto kernel = [&](const char* name) { return create_kernel(device, name); };

    Commands first = worker.begin();
    open_label(first, "outer");
    first.step(kernel("in_outer"));
    open_label(first, "inner");
    first.step(kernel("in_inner")).execute({worker.begin_secondary().step(kernel("in_secondary")).end()});
    close_label(first);
    close_label(first);
    open_label(first, "spanning");
    Commands second = worker.begin().full_barrier().step(kernel("in_spanning"));
    close_label(second);

    const VkDebugUtilsLabelEXT frame = label("frame");
    vkQueueBeginDebugUtilsLabelEXT(worker.queue, &frame);
    worker.run({first.end()});
    worker.run({second.end()});
    vkQueueEndDebugUtilsLabelEXT(worker.queue);

    Commands last = worker.begin().step(kernel("unlabelled"));
    open_label(last, "unclosed");
    worker.run({last.step(kernel("in_unclosed")).finish()});
    return worker.storage.checksum();
}

// Every submit opens one more label, as llama.cpp does, so the stack only grows.
Checksum labels_never_closed(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    VkPipeline kernel = create_kernel(device, "buried");
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t left = arguments.number(0, 100); left > 0; --left) {
        const VkDebugUtilsLabelEXT graph = label("graph");
        vkQueueBeginDebugUtilsLabelEXT(worker.queue, &graph);
        Commands commands = worker.begin(buffer, one_time);
        open_label(commands, "node");
        worker.run({commands.step(kernel).finish()});
    }
    return worker.storage.checksum();
}

// `deepest` runs inside 50 labels, and `shallow` once all but the outer two have ended.
Checksum deep_labels() {
    Device device;
    Worker worker(device);
    Commands commands = worker.begin();
    for (int level = 0; level < 50; ++level) {
        open_label(commands, ("level" + std::to_string(level)).c_str());
    }
    commands.step(create_kernel(device, "deepest"));
    for (int level = 49; level >= 0; --level) {
        close_label(level == 1 ? commands.step(create_kernel(device, "shallow")) : commands);
    }
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

// Each pass has a label of its own.
Checksum labelled_passes(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const Canvas canvas(worker, Rendering::classic);
    const VkRenderPassBeginInfo info = canvas.pass_info();
    Commands commands = worker.begin(one_time);
    for (uint32_t pass = 0; pass < arguments.number(0, 2); ++pass) {
        open_label(commands, ("pass" + std::to_string(pass)).c_str());
        vkCmdBeginRenderPass(commands.buffer, &info, VK_SUBPASS_CONTENTS_INLINE);
        vkCmdEndRenderPass(commands.buffer);
        close_label(commands.full_barrier());
    }
    worker.run({commands.finish()});
    return worker.storage.checksum();
}

}  // namespace

Scenarios name_scenarios() {
    return {{"hostile-names", hostile_names},
            {"labels", labels},
            {"deep-labels", deep_labels},
            {"labelled-passes", "[PASSES]", labelled_passes},
            {"labels-never-closed", "[SUBMITS]", labels_never_closed}};
}
