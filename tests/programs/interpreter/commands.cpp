// Recording. A verb's first number is its command buffer; offsets and sizes are in words.
#include <numeric>

#include "interpreter/state.h"

namespace {

VkDeviceSize bytes(uint32_t words) {
    return VkDeviceSize{words} * sizeof(uint32_t);
}

void begin(const Step& step) {
    const VkCommandBufferInheritanceRenderingInfo dynamic{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_RENDERING_INFO,
        .colorAttachmentCount = 1,
        .pColorAttachmentFormats = &Image::colour,
        .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    VkCommandBufferInheritanceInfo inheritance{VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    if ((step[1] & VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT) != 0) {
        inheritance.renderPass = step.state.canvas->pass_info().renderPass;
        inheritance.pNext = step.state.device.needs.dynamic_rendering ? &dynamic : nullptr;
    }
    const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, step[1], &inheritance};
    check(vkBeginCommandBuffer(step.buffer(), &info));
}

void bind(const Step& step) {
    vkCmdBindPipeline(step.buffer(), VK_PIPELINE_BIND_POINT_COMPUTE, step.object(1).kernel);
}

void dispatch_indirectly(const Step& step) {
    vkCmdDispatchIndirect(step.buffer(), step.state.grids.handle, (step[1] - 1) * sizeof(VkDispatchIndirectCommand));
}

void fill(const Step& step) {
    vkCmdFillBuffer(step.buffer(), step.storage(1).handle, bytes(step[2]), bytes(step[3]), step[4]);
}

void update(const Step& step) {
    std::vector<uint32_t> words(step[3]);
    std::iota(words.begin(), words.end(), step[4]);
    vkCmdUpdateBuffer(step.buffer(), step.storage(1).handle, bytes(step[2]), bytes(step[3]), words.data());
}

void copy(const Step& step) {
    const VkBufferCopy region{bytes(step[5]), bytes(step[2]), bytes(step[3])};
    vkCmdCopyBuffer(step.buffer(), step.storage(4).handle, step.storage(1).handle, 1, &region);
}

void barrier2(const Step& step) {
    const VkMemoryBarrier2 barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER_2,
                                   .srcStageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT,
                                   .srcAccessMask = VK_ACCESS_2_MEMORY_WRITE_BIT,
                                   .dstStageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_2_HOST_BIT,
                                   .dstAccessMask = VK_ACCESS_2_MEMORY_READ_BIT | VK_ACCESS_2_MEMORY_WRITE_BIT};
    const VkDependencyInfo dependency{
        .sType = VK_STRUCTURE_TYPE_DEPENDENCY_INFO, .memoryBarrierCount = 1, .pMemoryBarriers = &barrier};
    vkCmdPipelineBarrier2(step.buffer(), &dependency);
}

void execute(const Step& step) {
    std::vector<VkCommandBuffer> secondaries;
    for (size_t index = 1; index < step.numbers.size(); ++index) {
        secondaries.push_back(step.object(index).buffer);
    }
    step.commands().execute(secondaries);
}

void open_label(const Step& step) {
    const std::string text = "label" + std::to_string(step[1]);
    const VkDebugUtilsLabelEXT label{VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, nullptr, text.c_str()};
    vkCmdBeginDebugUtilsLabelEXT(step.buffer(), &label);
}

void begin_pass(const Step& step) {
    const Canvas& canvas = *step.state.canvas;
    if (step.state.device.needs.dynamic_rendering) {
        canvas.begin_rendering(step.buffer(), step[1]);
    } else {
        const VkRenderPassBeginInfo info = canvas.pass_info();
        vkCmdBeginRenderPass(step.buffer(), &info,
                             step[1] != 0 ? VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS : VK_SUBPASS_CONTENTS_INLINE);
    }
}

void end_pass(const Step& step) {
    (step.state.device.needs.dynamic_rendering ? vkCmdEndRendering : vkCmdEndRenderPass)(step.buffer());
}

// Some draws, and then a first row of one value, which unlike a blend is the same on every GPU.
void paint(const Step& step) {
    for (uint32_t left = step[1]; left > 0; --left) {
        step.state.canvas->draw(step.buffer());
    }
    const VkClearAttachment red{VK_IMAGE_ASPECT_COLOR_BIT, 0, {.color = {{static_cast<float>(step[2]) / 255}}}};
    const VkClearRect row{{{0, 0}, {Image::side, 1}}, 0, 1};
    vkCmdClearAttachments(step.buffer(), 1, &red, 1, &row);
}

void copy_first_row(const Step& step) {
    const Image& image = step.state.canvas->image();
    const VkBufferImageCopy row{
        .bufferOffset = bytes(step[2]), .imageSubresource = image.all_layers, .imageExtent = {Image::side, 1, 1}};
    vkCmdCopyImageToBuffer(step.buffer(), image.handle, Image::layout, step.storage(1).handle, 1, &row);
}

void many_fills(const Step& step) {
    for (uint32_t left = step[2]; left > 0; --left) {
        vkCmdFillBuffer(step.buffer(), step.storage(1).handle, 0, 4, 0);
        step.commands().full_barrier();
    }
}

}  // namespace

Verbs command_verbs() {
    return {
        {"begin", begin},
        {"end", [](const Step& s) { s.commands().end(); }},
        {"bind", bind},
        {"use", [](const Step& s) { s.commands().use(s.storage(1)); }},
        {"push", [](const Step& s) { s.commands().push({s[1], s[2]}); }},
        {"dispatch", [](const Step& s) { vkCmdDispatch(s.buffer(), s[1], 1, 1); }},
        {"dispatch-indirectly", dispatch_indirectly},
        {"fill", fill},
        {"update", update},
        {"copy", copy},
        {"barrier", [](const Step& s) { s.commands().full_barrier(); }},
        {"barrier2", barrier2},
        {"execute", execute},
        {"open-label", open_label},
        {"close-label", [](const Step& s) { vkCmdEndDebugUtilsLabelEXT(s.buffer()); }},
        {"begin-pass", begin_pass},
        {"end-pass", end_pass},
        {"paint", paint},
        {"copy-first-row", copy_first_row},
        {"many-fills", many_fills},
    };
}
