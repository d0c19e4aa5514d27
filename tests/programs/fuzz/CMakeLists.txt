# The C++ parsers under sanitizers. Tests feed them through replay.cpp; with Clang, libFuzzer can drive them instead.
option(VKPULSE_LIBFUZZER "Link the harnesses with libFuzzer" OFF)

find_package(Threads REQUIRED)
set(layer ${PROJECT_SOURCE_DIR}/layer)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
# A kernel with much address randomisation can put a movable program where AddressSanitizer wants its heap.
add_link_options(${sanitizers} -no-pie)
add_compile_options(${sanitizers} -g1)
add_compile_definitions(VK_NO_PROTOTYPES _FILE_OFFSET_BITS=64 _GLIBCXX_ASSERTIONS)
include_directories(${layer} ${PROJECT_SOURCE_DIR}/pycontrol ..)
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR}/..)
link_libraries(vulkan_headers Threads::Threads ${CMAKE_DL_LIBS})
if(VKPULSE_LIBFUZZER)
    add_compile_options(-fsanitize=fuzzer-no-link -O1)
    add_link_options(-fsanitize=fuzzer)
else()
    add_compile_options(-O0)
    add_library(fuzz_replay OBJECT replay.cpp)
    set(driver fuzz_replay)
endif()

file(GLOB parser_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pycontrol/decoder/*.cpp)
list(FILTER parser_sources EXCLUDE REGEX module.cpp$)
foreach(source common/held_file common/reserve common/sandbox common/system control/backlog control/capture_request
               control/confirm_request control/replace_answer control/replace_request control/request control/server
               control/zmq output/bus_guard output/file_sink output/outbox output/stream output/thinned_copy
               output/trace_file output/trace_writer state/shader_symbols tuning/tuning_file)
    list(APPEND parser_sources ${layer}/${source}.cpp)
endforeach()
add_library(fuzzed_parsers STATIC ${parser_sources})
set_target_properties(fuzzed_parsers PROPERTIES UNITY_BUILD ON)
unity_by_folder(fuzzed_parsers)
# clang-tidy would check each of these files twice.
set_target_properties(fuzzed_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_custom_target(harnesses)
foreach(name decoder requests shader_symbols tuning_file)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE fuzzed_parsers ${driver})
    add_dependencies(harnesses fuzz_${name})
endforeach()
set_target_properties(fuzz_shader_symbols PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(fuzz_shader_symbols test_shaders)
