// Copies, fills and clears of known sizes.
#include "scenarios/image.h"
#include "scenarios/scenario.h"

namespace {

// A fill of 1024 bytes and one of the last 4096, an update of 64, and a copy of 256 + 512.
VkCommandBuffer record_buffer_copies(Worker& worker, const Buffer& source) {
    const std::array<uint32_t, 16> update{3, 1, 4, 1, 5, 9, 2, 6};
    const std::array<VkBufferCopy, 2> regions{{{0, 2048, 256}, {768, 4096, 512}}};
    Commands commands = worker.begin();
    vkCmdFillBuffer(commands.buffer, source.handle, 0, 1024, 7);
    vkCmdFillBuffer(commands.buffer, worker.storage.handle, Worker::storage_size - 4096, VK_WHOLE_SIZE, 9);
    vkCmdUpdateBuffer(commands.full_barrier().buffer, source.handle, 128, sizeof(update), update.data());
    vkCmdCopyBuffer(commands.full_barrier().buffer, source.handle, worker.storage.handle, 2, regions.data());
    return commands.finish();
}

Checksum buffer_copies() {
    Device device;
    Worker worker(device);
    worker.run({record_buffer_copies(worker, Buffer(device, 4096))});
    return worker.storage.checksum();
}

// Such a queue can write timestamps, but neither reset nor copy them.
Checksum transfer_queue() {
    Device device({.transfer_only = true});
    Worker worker(device);
    VkCommandBuffer buffer = record_buffer_copies(worker, Buffer(device, 4096));
    for (int submit = 0; submit < 3; ++submit) {
        worker.run({buffer});
    }
    return worker.storage.checksum();
}

// Each image command moves one whole image, of 4096 bytes, and feeds the next.
struct ImageRelay {
    static constexpr VkOffset3D far_corner{Image::side, Image::side, 1};

    explicit ImageRelay(Device& device)
        : worker(device),
          first(device),
          second(device),
          multisampled(device, 1, Image::colour, VK_SAMPLE_COUNT_4_BIT),
          depth(device, 1, Image::depth),
          commands(worker.begin()) {
        for (const Image* image : {&first, &second, &multisampled, &depth}) {
            image->enter_layout(commands.buffer);
        }
        const VkClearColorValue teal{.float32 = {0, 0.5, 0.5, 1}};
        vkCmdClearColorImage(next(), multisampled.handle, Image::layout, &teal, 1, &multisampled.range);
    }

    VkCommandBuffer next() { return commands.full_barrier().buffer; }

    Checksum run() {
        worker.run({commands.finish()});
        return worker.storage.checksum();
    }

    Worker worker;
    Image first;
    Image second;
    Image multisampled;
    Image depth;
    Commands commands;
};

Checksum image_copies() {
    constexpr VkImageLayout layout = Image::layout;
    Device device;
    ImageRelay relay(device);
    const Buffer& storage = relay.worker.storage;
    const VkImageSubresourceLayers layers = relay.first.all_layers;
    const VkBufferImageCopy upload{.imageSubresource = layers, .imageExtent = Image::extent};
    const VkImageCopy copy{layers, {}, layers, {}, Image::extent};
    const VkImageBlit flip{layers, {{}, ImageRelay::far_corner}, layers, {{Image::side, 0, 0}, {0, Image::side, 1}}};
    const VkImageResolve resolve{layers, {}, layers, {}, Image::extent};
    const VkClearDepthStencilValue half{0.5, 0};

    vkCmdCopyBufferToImage(relay.next(), storage.handle, relay.first.handle, layout, 1, &upload);
    vkCmdCopyImage(relay.next(), relay.first.handle, layout, relay.second.handle, layout, 1, &copy);
    vkCmdBlitImage(relay.next(), relay.second.handle, layout, relay.first.handle, layout, 1, &flip, VK_FILTER_NEAREST);
    vkCmdResolveImage(relay.next(), relay.multisampled.handle, layout, relay.second.handle, layout, 1, &resolve);
    vkCmdClearDepthStencilImage(relay.next(), relay.depth.handle, layout, &half, 1, &relay.depth.range);
    relay.first.copy_to(relay.next(), storage);
    relay.second.copy_to(relay.next(), storage, Image::layer_bytes);
    relay.depth.copy_to(relay.next(), storage, 2 * Image::layer_bytes);
    return relay.run();
}

// The extensible forms from Vulkan 1.3.
Checksum copies2() {
    constexpr VkImageLayout layout = Image::layout;
    Device device;
    ImageRelay relay(device);
    VkBuffer storage = relay.worker.storage.handle;
    VkImage first = relay.first.handle;
    VkImage second = relay.second.handle;
    const VkImageSubresourceLayers layers = relay.first.all_layers;

    const VkBufferCopy2 bytes{VK_STRUCTURE_TYPE_BUFFER_COPY_2, nullptr, 8192, 0, 1024};
    const VkCopyBufferInfo2 shift{VK_STRUCTURE_TYPE_COPY_BUFFER_INFO_2, nullptr, storage, storage, 1, &bytes};
    vkCmdCopyBuffer2(relay.next(), &shift);

    VkBufferImageCopy2 whole{
        .sType = VK_STRUCTURE_TYPE_BUFFER_IMAGE_COPY_2, .imageSubresource = layers, .imageExtent = Image::extent};
    const VkCopyBufferToImageInfo2 upload{
        VK_STRUCTURE_TYPE_COPY_BUFFER_TO_IMAGE_INFO_2, nullptr, storage, first, layout, 1, &whole};
    vkCmdCopyBufferToImage2(relay.next(), &upload);

    const VkImageCopy2 texels{VK_STRUCTURE_TYPE_IMAGE_COPY_2, nullptr, layers, {}, layers, {}, Image::extent};
    const VkCopyImageInfo2 copy{
        VK_STRUCTURE_TYPE_COPY_IMAGE_INFO_2, nullptr, first, layout, second, layout, 1, &texels};
    vkCmdCopyImage2(relay.next(), &copy);

    const VkImageBlit2 flip{.sType = VK_STRUCTURE_TYPE_IMAGE_BLIT_2,
                            .srcSubresource = layers,
                            .srcOffsets = {{}, ImageRelay::far_corner},
                            .dstSubresource = layers,
                            .dstOffsets = {{Image::side, 0, 0}, {0, Image::side, 1}}};
    const VkBlitImageInfo2 blit{VK_STRUCTURE_TYPE_BLIT_IMAGE_INFO_2, nullptr, second, layout, first, layout, 1, &flip};
    vkCmdBlitImage2(relay.next(), &blit);

    const VkImageResolve2 samples{VK_STRUCTURE_TYPE_IMAGE_RESOLVE_2, nullptr, layers, {}, layers, {}, Image::extent};
    const VkResolveImageInfo2 resolve{VK_STRUCTURE_TYPE_RESOLVE_IMAGE_INFO_2,
                                      nullptr,
                                      relay.multisampled.handle,
                                      layout,
                                      second,
                                      layout,
                                      1,
                                      &samples};
    vkCmdResolveImage2(relay.next(), &resolve);

    for (VkImage image : {first, second}) {
        whole.bufferOffset += Image::layer_bytes;
        const VkCopyImageToBufferInfo2 download{
            VK_STRUCTURE_TYPE_COPY_IMAGE_TO_BUFFER_INFO_2, nullptr, image, layout, storage, 1, &whole};
        vkCmdCopyImageToBuffer2(relay.next(), &download);
    }
    return relay.run();
}

// The one invalid scenario: a fill overwrites what a copy reads, with no barrier between them.
Checksum hazard() {
    Device device;
    Worker worker(device);
    const Buffer source(device, 256);
    const VkBufferCopy whole{.size = 256};
    Commands commands = worker.begin(one_time);
    vkCmdCopyBuffer(commands.buffer, source.handle, worker.storage.handle, 1, &whole);
    vkCmdFillBuffer(commands.buffer, source.handle, 0, 256, 0);
    worker.run({commands.finish()});
    return source.checksum();
}

}  // namespace

Scenarios copy_scenarios() {
    return {{"buffer-copies", buffer_copies},
            {"transfer-queue", transfer_queue},
            {"image-copies", image_copies},
            {"copies2", copies2},
            {"hazard", hazard}};
}
