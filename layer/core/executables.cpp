#include "core/executables.h"

#include <cstring>
#include <string>
#include <vector>

#include "core/device.h"
#include "format/shader_schema.h"

namespace vkpulse {
namespace {

constexpr size_t kLongestText = 4 << 20;

template <typename Item, typename Command, typename Info>
std::vector<Item> list(const Device& device, Command command, const Info& info, VkStructureType type) {
    uint32_t count = 0;
    if (command(device.handle, &info, &count, nullptr) < VK_SUCCESS) return {};
    std::vector<Item> items(count, Item{type});
    if (count > 0 && command(device.handle, &info, &count, items.data()) < VK_SUCCESS) return {};
    items.resize(count);
    return items;
}

std::string_view up_to_zero(std::span<const char> text) {
    return {text.data(), strnlen(text.data(), text.size())};
}

std::string statistics_of(const Device& device, const VkPipelineExecutableInfoKHR& executable) {
    std::string all;
    for (const auto& statistic :
         list<VkPipelineExecutableStatisticKHR>(device, device.next.GetPipelineExecutableStatisticsKHR, executable,
                                                VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR)) {
        const std::string value =
            std::string(bytes_of(static_cast<uint32_t>(statistic.format))).append(bytes_of(statistic.value.u64));
        all += fields({up_to_zero(statistic.name), up_to_zero(statistic.description), value});
    }
    return all;
}

std::string representations_of(const Device& device, const VkPipelineExecutableInfoKHR& executable) {
    const auto command = device.next.GetPipelineExecutableInternalRepresentationsKHR;
    std::vector forms = list<VkPipelineExecutableInternalRepresentationKHR>(
        device, command, executable, VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR);
    std::vector<std::string> texts(forms.size());
    for (size_t i = 0; i < forms.size(); ++i) {
        texts[i].resize(forms[i].dataSize = std::min(forms[i].dataSize, kLongestText));
        forms[i].pData = texts[i].data();
    }
    auto count = static_cast<uint32_t>(forms.size());
    if (count == 0 || command(device.handle, &executable, &count, forms.data()) < VK_SUCCESS) return {};
    std::string all;
    for (size_t i = 0; i < count; ++i) {
        if (forms[i].isText == VK_FALSE) continue;
        all += fields({up_to_zero(forms[i].name), up_to_zero(forms[i].description), up_to_zero(texts[i])});
    }
    return all;
}

}  // namespace

void report_executables(Device& device, VkPipeline pipeline, VkPipelineCreateFlags2 flags) {
    if ((flags & (kCaptureExecutables | VK_PIPELINE_CREATE_LIBRARY_BIT_KHR)) != kCaptureExecutables) return;
    const Kernel* kernel = device.pipelines.pipelines.get(pipeline).kernel;
    // Once for all pipelines of a shader.
    Kernel* first = kernel != nullptr ? device.catalog.first_with_hash(kernel->hash) : nullptr;
    if (first == nullptr || first->has_executables.exchange(true)) return;

    const VkPipelineInfoKHR whole{VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline};
    uint32_t index = 0;
    for (const auto& part :
         list<VkPipelineExecutablePropertiesKHR>(device, device.next.GetPipelineExecutablePropertiesKHR, whole,
                                                 VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR)) {
        const VkPipelineExecutableInfoKHR executable{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, pipeline,
                                                     index};
        device.stream.write(schema::Executable{kernel->id, index++, part.stages, part.subgroupSize},
                            fields({up_to_zero(part.name), up_to_zero(part.description),
                                    statistics_of(device, executable), representations_of(device, executable)}));
    }
}

}  // namespace vkpulse
