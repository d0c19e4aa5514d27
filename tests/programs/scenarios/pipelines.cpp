// Pipelines that share a shader, get other names, or link libraries.
#include <dlfcn.h>

#include <iostream>

#include "scenarios/graphics.h"
#include "scenarios/scenario.h"

namespace {

// Makes pipelines that all have the same code and specialization, and that the caller destroys.
struct OneShader {
    explicit OneShader(Device& device) : device(device) {}

    [[nodiscard]] VkPipeline create(VkShaderModule module = VK_NULL_HANDLE, const void* chain = nullptr) const {
        VkComputePipelineCreateInfo info{
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .stage = stage, .layout = device.layout};
        info.stage.pNext = chain;
        info.stage.pSpecializationInfo = &specialization.info;
        if (module != VK_NULL_HANDLE) {
            info.stage.module = module;
        }
        VkPipeline pipeline{};
        check(vkCreateComputePipelines(device.handle, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
        return pipeline;
    }

    [[nodiscard]] VkPipeline owned(VkShaderModule module = VK_NULL_HANDLE, const void* chain = nullptr) const {
        return device.own(create(module, chain), vkDestroyPipeline);
    }

    Device& device;
    Specialization specialization{"one shader", 4};
    VkPipelineShaderStageCreateInfo stage = create_stage(device, VK_SHADER_STAGE_COMPUTE_BIT, mix_comp);
};

template <class Handle>
Handle set_name(const Device& device, Handle object, const char* name, VkObjectType type = VK_OBJECT_TYPE_PIPELINE) {
    const VkDebugUtilsObjectNameInfoEXT info{VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT, nullptr, type,
                                             reinterpret_cast<uint64_t>(object), name};
    const VkResult result = vkSetDebugUtilsObjectNameEXT(device.handle, &info);
    if (name != nullptr) {  // Mesa 22.3 takes a null name for a lack of memory.
        check(result);
    }
    return object;
}

VkCommandBuffer record(Worker& worker, VkPipeline pipeline, uint32_t dispatches, uint32_t extra_rounds = 0) {
    Commands commands = worker.begin();
    for (; dispatches > 0; --dispatches) {
        commands.step(pipeline, 8, {.extra_rounds = extra_rounds});
    }
    return commands.finish();
}

// `light` runs 30 times, and `heavy` 20 times with far more work. With "reversed", they are made in the other order.
// Any other argument is the name for `heavy`.
Checksum shared_shader(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const OneShader shader(device);
    set_name(device, shader.owned(), "never_ran");
    std::array pipelines{shader.owned(), shader.owned()};
    const bool reversed = !arguments.words.empty() && arguments.words[0] == "reversed";
    if (reversed) {
        std::swap(pipelines[0], pipelines[1]);
    }
    set_name(device, pipelines[0], "light");
    set_name(device, pipelines[1], arguments.words.empty() || reversed ? "heavy" : arguments.words[0].c_str());
    for (int round = 0; round < 10; ++round) {
        worker.run({record(worker, pipelines[0], 3), record(worker, pipelines[1], 2, 5000)});
    }
    return worker.storage.checksum();
}

// The pipelines run 1, 2, 3... times, and each ends with a name that says how it got it.
Checksum renamed() {
    Device device;
    Worker worker(device);
    const OneShader shader(device);
    const auto placeholder = [&] { return set_name(device, shader.owned(), "placeholder"); };
    const auto module = [&](const char* name) {
        return set_name(device, create_stage(device, VK_SHADER_STAGE_COMPUTE_BIT, mix_comp).module, name,
                        VK_OBJECT_TYPE_SHADER_MODULE);
    };

    worker.run({record(worker, set_name(device, placeholder(), "before_recording"), 1)});

    VkPipeline recorded = placeholder();
    VkCommandBuffer buffer = record(worker, recorded, 2);
    set_name(device, recorded, "after_recording");
    worker.run({buffer});

    const std::array ran{placeholder(), shader.owned()};
    worker.run({record(worker, ran[0], 3), record(worker, ran[1], 4)});
    set_name(device, ran[0], "after_running");
    set_name(device, ran[1], "first_named_after_running");

    VkPipeline back = set_name(device, set_name(device, shader.owned(), "back_again"), "placeholder");
    worker.run({record(worker, set_name(device, back, "back_again"), 5)});

    VkPipeline cleared = set_name(device, shader.owned(module("module_after_clearing")), "placeholder");
    worker.run({record(worker, set_name(device, cleared, nullptr), 6)});

    VkShaderModule late = module("placeholder");
    worker.run({record(worker, shader.owned(late), 7)});
    set_name(device, late, "module_renamed", VK_OBJECT_TYPE_SHADER_MODULE);

    const VkDebugUtilsObjectNameInfoEXT chained{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                                .pObjectName = "stage"};
    worker.run({record(worker, shader.owned(module("placeholder"), &chained), 8)});

    worker.run({record(worker, set_name(device, placeholder(), ""), 9)});
    return worker.storage.checksum();
}

// `once` and `twice` get their names after they ran.
Checksum renamed_shader_objects() {
    Device device({.dynamic_rendering = true, .shader_object = true});
    Worker worker(device);
    const VkShaderCreateInfoEXT info{.sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                     .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
                                     .codeSize = sizeof(mix_comp),
                                     .pCode = mix_comp.data(),
                                     .pName = "main",
                                     .setLayoutCount = 1,
                                     .pSetLayouts = &device.set_layout,
                                     .pushConstantRangeCount = 1,
                                     .pPushConstantRanges = &push_range};
    std::array<VkShaderEXT, 2> shaders{};
    for (VkShaderEXT& shader : shaders) {
        check(vkCreateShadersEXT(device.handle, 1, &info, nullptr, &shader));
        set_name(device, device.own(shader, vkDestroyShaderEXT), "placeholder", VK_OBJECT_TYPE_SHADER_EXT);
    }
    Commands commands = worker.begin().push({});
    for (VkShaderEXT shader : {shaders[1], shaders[0], shaders[1]}) {
        vkCmdBindShadersEXT(commands.buffer, 1, &info.stage, &shader);
        vkCmdDispatch(commands.buffer, 8, 1, 1);
        commands.compute_barrier();
    }
    worker.run({commands.finish()});
    set_name(device, shaders[0], "once", VK_OBJECT_TYPE_SHADER_EXT);
    set_name(device, shaders[1], "twice", VK_OBJECT_TYPE_SHADER_EXT);
    return worker.storage.checksum();
}

// Each pipeline is made, named job0, job1..., run once and destroyed. The names start again after NAMES.
// With a third argument, it runs under a placeholder and gets its name afterwards.
Checksum short_lived(const Arguments& arguments) {
    Device device;
    Worker worker(device);
    const OneShader shader(device);
    VkCommandBuffer buffer = worker.allocate();
    for (uint32_t job = 0; job < arguments.number(0, 10); ++job) {
        const std::string name = "job" + std::to_string(job % arguments.number(1, 1));
        VkPipeline pipeline =
            set_name(device, shader.create(), arguments.words.size() > 2 ? "placeholder" : name.c_str());
        worker.run({worker.begin(buffer, one_time).step(pipeline, 1).finish()});
        vkDestroyPipeline(device.handle, set_name(device, pipeline, name.c_str()), nullptr);
    }
    return worker.storage.checksum();
}

// Two pipelines, 0 and 1. Each line of input is "INDEX name NAME" or "INDEX run DISPATCHES", and is echoed once done.
Checksum named_on_request() {
    Device device;
    Worker worker(device);
    const OneShader shader(device);
    const std::array pipelines{shader.owned(), shader.owned()};
    size_t index = 0;
    for (std::string verb, word; std::cin >> index >> verb >> word;) {
        if (verb == "name") {
            set_name(device, pipelines.at(index), word.c_str());
        } else {
            worker.run({record(worker, pipelines.at(index), std::stoul(word))});
        }
        std::cout << index << ' ' << verb << ' ' << word << '\n' << std::flush;
    }
    return worker.storage.checksum();
}

// Makes a compute or a graphics pipeline from a module that no other number gives. The caller destroys it.
VkPipeline create_distinct(const Device& device, uint32_t number, bool graphics = false) {
    const auto original = graphics ? std::span<const uint32_t>(cover_vert) : tally_comp;
    std::vector code(original.begin(), original.end());
    code[2] = number;  // the generator's
    const VkShaderModuleCreateInfo module = module_info(code);
    VkPipelineShaderStageCreateInfo stage{.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                          .stage = graphics ? VK_SHADER_STAGE_VERTEX_BIT : VK_SHADER_STAGE_COMPUTE_BIT,
                                          .pName = "main"};
    check(vkCreateShaderModule(device.handle, &module, nullptr, &stage.module));
    const VkPipelineVertexInputStateCreateInfo input{VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    const VkPipelineInputAssemblyStateCreateInfo assembly{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    const VkPipelineRasterizationStateCreateInfo discarding{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
        .rasterizerDiscardEnable = VK_TRUE,
        .lineWidth = 1};
    const VkPipelineRenderingCreateInfo rendering{.sType = VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO};
    const VkGraphicsPipelineCreateInfo draws{.sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                                             .pNext = &rendering,
                                             .stageCount = 1,
                                             .pStages = &stage,
                                             .pVertexInputState = &input,
                                             .pInputAssemblyState = &assembly,
                                             .pRasterizationState = &discarding,
                                             .layout = device.layout};
    const VkComputePipelineCreateInfo computes{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .stage = stage, .layout = device.layout};
    VkPipeline pipeline{};
    check(graphics ? vkCreateGraphicsPipelines(device.handle, VK_NULL_HANDLE, 1, &draws, nullptr, &pipeline)
                   : vkCreateComputePipelines(device.handle, VK_NULL_HANDLE, 1, &computes, nullptr, &pipeline));
    vkDestroyShaderModule(device.handle, stage.module, nullptr);
    return set_name(device, pipeline, ("job" + std::to_string(number)).c_str());
}

// Each line of input is a number of jobs, and is answered with the layer's heap, where heap_meter is preloaded.
// A job has its own device, or its own pipeline. Every fourth of those is for graphics, and draws only under
// drawn-pipelines; the others run once.
// After each line, job 0 is made and run again, and so is one pipeline that lasts.
Checksum churn(const Arguments& arguments) {
    const std::string kind = arguments.choice(0, {"pipelines", "drawn-pipelines", "devices"});
    const bool of_devices = kind == "devices";
    const auto heap = reinterpret_cast<uint64_t (*)()>(dlsym(RTLD_DEFAULT, "heap_of_the_layer"));
    const auto run_once = [&](Worker& worker, VkCommandBuffer buffer, uint32_t number) {
        const bool graphics = number % 4 == 3;
        VkPipeline pipeline = create_distinct(worker.device, number, graphics);
        if (!graphics) {
            worker.run({worker.begin(buffer, one_time).step(pipeline, 1).finish()});
        } else if (kind == "drawn-pipelines") {
            const VkRenderingInfo pass{VK_STRUCTURE_TYPE_RENDERING_INFO, nullptr, 0, {{0, 0}, {1, 1}}, 1};
            Commands commands = worker.begin(buffer, one_time);
            vkCmdBeginRendering(buffer, &pass);
            vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
            vkCmdDraw(buffer, 3, 1, 0, 0);
            vkCmdEndRendering(buffer);
            worker.run({commands.end()});
        }
        vkDestroyPipeline(worker.device.handle, pipeline, nullptr);
    };
    Device device({.dynamic_rendering = true});
    Worker worker(device);
    VkCommandBuffer buffer = worker.allocate();
    VkCommandBuffer lasting = record(worker, create_kernel(device, "lasting"), 1);
    for (uint32_t number = 0, jobs = 0; std::cin >> jobs;) {
        for (; jobs > 0; --jobs) {
            if (of_devices) {
                Device own({}, device.instance);
                Worker its_worker(own);
                run_once(its_worker, its_worker.allocate(), 1);
            } else {
                run_once(worker, buffer, ++number);
            }
        }
        run_once(worker, buffer, 0);
        worker.run({lasting});
        std::cout << (heap != nullptr ? heap() : 0) << '\n' << std::flush;
    }
    return worker.storage.checksum();
}

// Runs each pipeline once, and says so. Then it goes round the first ACTIVE for ever, 100 dispatches every 10 ms.
// With LABELS, the dispatches go round that many labels.
Checksum many_pipelines(const Arguments& arguments) {
    constexpr uint32_t kDispatches = 100;
    Device device;
    Worker worker(device);
    VkCommandBuffer buffer = worker.allocate();
    std::vector<VkPipeline> pipelines;
    while (pipelines.size() < arguments.number(0, 1)) {
        pipelines.push_back(create_distinct(device, pipelines.size()));
        worker.run({worker.begin(buffer, one_time).step(pipelines.back(), 1).finish()});
    }
    std::cout << "ready\n" << std::flush;
    const uint32_t active = arguments.number(1, 1);
    const uint32_t labels = arguments.number(2, 0);
    for (uint32_t count = 0;; sleep_ms(10)) {
        Commands commands = worker.begin(buffer, one_time);
        for (const uint32_t last = count + kDispatches; count != last; ++count) {
            const std::string text = "node " + std::to_string(count % std::max(labels, 1U));
            const VkDebugUtilsLabelEXT label{VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, nullptr, text.c_str()};
            if (labels > 0) {
                vkCmdBeginDebugUtilsLabelEXT(buffer, &label);
            }
            commands.step(pipelines.at(count % active), 1);
            if (labels > 0) {
                vkCmdEndDebugUtilsLabelEXT(buffer);
            }
        }
        worker.run({commands.finish()});
    }
}

// A graphics pipeline with a fragment stage of its own, whose vertex stage comes from a library.
Checksum linked_libraries() {
    VkPhysicalDeviceGraphicsPipelineLibraryFeaturesEXT features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT, nullptr, VK_TRUE};
    Device device({.dynamic_rendering = true,
                   .extension = VK_EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION_NAME,
                   .features = &features});
    const VkPipelineRenderingCreateInfo rendering{.sType = VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO};
    const auto parts = [](const void* next, VkGraphicsPipelineLibraryFlagsEXT flags) {
        return VkGraphicsPipelineLibraryCreateInfoEXT{VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT, next,
                                                      flags};
    };

    const auto vertex = create_stage(device, VK_SHADER_STAGE_VERTEX_BIT, cover_vert);
    const auto front = parts(&rendering, VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT |
                                             VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT);
    const VkPipelineVertexInputStateCreateInfo input{VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    const VkPipelineInputAssemblyStateCreateInfo assembly{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    const VkViewport whole{0, 0, 1, 1, 0, 1};
    const VkRect2D area{{0, 0}, {1, 1}};
    const VkPipelineViewportStateCreateInfo viewport{
        VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, nullptr, 0, 1, &whole, 1, &area};
    const VkPipelineRasterizationStateCreateInfo rasterization{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
    VkPipeline library = create_graphics(device, {.sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                                                  .pNext = &front,
                                                  .flags = VK_PIPELINE_CREATE_LIBRARY_BIT_KHR,
                                                  .stageCount = 1,
                                                  .pStages = &vertex,
                                                  .pVertexInputState = &input,
                                                  .pInputAssemblyState = &assembly,
                                                  .pViewportState = &viewport,
                                                  .pRasterizationState = &rasterization,
                                                  .layout = device.layout});

    const auto fragment = create_stage(device, VK_SHADER_STAGE_FRAGMENT_BIT, paint_frag);
    const VkPipelineLibraryCreateInfoKHR linked{VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR, &rendering, 1,
                                                &library};
    const auto back = parts(&linked, VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT |
                                         VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT);
    const VkPipelineMultisampleStateCreateInfo multisample{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
        .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    const VkPipelineDepthStencilStateCreateInfo depth{VK_STRUCTURE_TYPE_PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO};
    const VkPipelineColorBlendStateCreateInfo blend{VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO};
    create_graphics(device, {.sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
                             .pNext = &back,
                             .stageCount = 1,
                             .pStages = &fragment,
                             .pMultisampleState = &multisample,
                             .pDepthStencilState = &depth,
                             .pColorBlendState = &blend,
                             .layout = device.layout});
    return 0;
}

}  // namespace

Scenarios pipeline_scenarios() {
    return {{"shared-shader", "[reversed|NAME]", shared_shader},
            {"renamed", renamed},
            {"renamed-shader-objects", renamed_shader_objects},
            {"short-lived-pipelines", "[PIPELINES] [NAMES] [late]", short_lived},
            {"churn", "pipelines|drawn-pipelines|devices", churn},
            {"many-pipelines", "[PIPELINES] [ACTIVE] [LABELS]", many_pipelines},
            {"named-on-request", named_on_request},
            {"linked-libraries", linked_libraries}};
}
