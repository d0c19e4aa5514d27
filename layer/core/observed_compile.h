// A call that makes pipelines, with requests added for what the driver can tell about each.
#pragma once

#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <span>
#include <type_traits>

#include "api/capabilities.h"
#include "api/chain.h"
#include "core/executables.h"
#include "state/graphics_parts.h"

namespace vkpulse {

template <typename Info>
class ObservedCompile {
  public:
    ObservedCompile(const Capabilities& capabilities, std::span<const Info> infos)
        : infos_(allocate<Info>(arena_, infos.size())) {
        std::ranges::copy(infos, infos_.begin());
        for (Info& info : infos_) {
            if (capabilities.creation_feedback) ask_for_feedback(info);
            if (capabilities.executables && (kIsCompute || kIsGraphics)) ask_for_executables(info);
        }
    }

    [[nodiscard]] const Info* infos() const { return infos_.data(); }

  private:
    static constexpr bool kIsCompute = std::is_same_v<Info, VkComputePipelineCreateInfo>;
    static constexpr bool kIsGraphics = std::is_same_v<Info, VkGraphicsPipelineCreateInfo>;

    void ask_for_feedback(Info& info) {
        constexpr VkStructureType kType = VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO;
        constexpr uint32_t kMostStages = 8;
        // Early drivers expect room for every stage.
        uint32_t stages = 1;
        if constexpr (!kIsCompute) stages = info.stageCount;
        if (stages > kMostStages || find_in_chain<VkBaseInStructure>(info.pNext, kType) != nullptr) return;
        const std::span feedback = allocate<VkPipelineCreationFeedback>(arena_, 1 + stages);
        auto& request = allocate<VkPipelineCreationFeedbackCreateInfo>(arena_, 1)[0];
        // If any stage is asked for, RADV also writes those of linked libraries, which the count may not include.
        const bool links =
            find_in_chain<VkBaseInStructure>(info.pNext, VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR) != nullptr;
        request = {kType, info.pNext, feedback.data(), links ? 0 : stages, feedback.data() + 1};
        info.pNext = &request;
    }

    void ask_for_executables(Info& info) {
        constexpr VkStructureType kFlags = VK_STRUCTURE_TYPE_PIPELINE_CREATE_FLAGS_2_CREATE_INFO;
        // Libraries and what is linked from them must all have the flags, or none.
        bool must_match = false;
        if constexpr (kIsGraphics) must_match = is_library(info) || !libraries_of(info).empty();
        const auto add = [must_match](auto& flags) {
            // Drivers bypass their caches to keep the assembly, and this call must not compile.
            const bool only_cached = (flags & VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT) != 0;
            // Binaries fit only a pipeline with the same flags as the one that they came from, in whichever run.
            const bool gives_binaries = (flags & VK_PIPELINE_CREATE_2_CAPTURE_DATA_BIT_KHR) != 0;
            if ((must_match || !only_cached) && !gives_binaries) flags |= kCaptureExecutables;
        };
        const auto* binaries =
            find_in_chain<VkPipelineBinaryInfoKHR>(info.pNext, VK_STRUCTURE_TYPE_PIPELINE_BINARY_INFO_KHR);
        if (binaries != nullptr && binaries->binaryCount > 0) return;
        if (find_in_chain<VkBaseInStructure>(info.pNext, kFlags) == nullptr) {
            add(info.flags);
        } else if (void* copy = make_writable(info.pNext, kFlags, arena_)) {
            add(static_cast<VkPipelineCreateFlags2CreateInfo*>(copy)->flags);
        }
    }

    Arena arena_;
    std::span<Info> infos_;
};

}  // namespace vkpulse
