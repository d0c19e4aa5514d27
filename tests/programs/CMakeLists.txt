# The programs that the tests and benchmarks profile. Each is self-contained: bin/ can be copied to another machine.
find_program(GLSLANG NAMES glslangValidator glslang REQUIRED)
find_package(Threads REQUIRED)

# Each program is compiled as one file, in a fraction of the time. So its files cannot use one private name twice.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR})
add_link_options(-static-libstdc++ -static-libgcc)

add_library(test_common STATIC common/device.cpp common/resources.cpp common/worker.cpp)
target_link_libraries(test_common PUBLIC vulkan_headers Threads::Threads ${CMAKE_DL_LIBS})

add_custom_target(test_shaders)
add_dependencies(test_common test_shaders)
function(embed_shaders environment)
    foreach(shader ${ARGN})
        add_custom_command(
            OUTPUT ${shader}.inc
            COMMAND ${GLSLANG} --quiet --target-env ${environment} -x -o ${shader}.inc
                    ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${shader}
            DEPENDS shaders/${shader}
            VERBATIM)
        target_sources(test_shaders PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${shader}.inc)
    endforeach()
endfunction()
embed_shaders(vulkan1.0 mix.comp tally.comp cover.vert placed.vert paint.frag)
embed_shaders(vulkan1.0 cell.vert material.frag)
embed_shaders(vulkan1.2 cell.mesh rays.rgen)

add_executable(workload workload/main.cpp)
target_link_libraries(workload PRIVATE test_common)

file(GLOB scenario_sources CONFIGURE_DEPENDS scenarios/*.cpp)
add_executable(scenarios ${scenario_sources})
target_link_libraries(scenarios PRIVATE test_common)
target_compile_options(scenarios PRIVATE -O0)  # builds sooner, and nothing measures its CPU time

file(GLOB interpreter_sources CONFIGURE_DEPENDS interpreter/*.cpp)
add_executable(interpreter ${interpreter_sources})
target_link_libraries(interpreter PRIVATE test_common)
target_compile_options(interpreter PRIVATE -O0)

add_executable(misuse EXCLUDE_FROM_ALL misuse/main.cpp)  # for the builds with sanitizers
target_link_libraries(misuse PRIVATE test_common)

set(timing ${PROJECT_SOURCE_DIR}/layer/core/timing)
add_executable(budget_model budget_model/main.cpp ${timing}/budget.cpp ${timing}/costs.cpp ${timing}/turnarounds.cpp)
target_compile_options(budget_model PRIVATE -O1)  # it simulates minutes
target_include_directories(budget_model PRIVATE ${PROJECT_SOURCE_DIR}/layer)

add_subdirectory(failing)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_dl_find_object dlfcn.h VKPULSE_HAS_DL_FIND_OBJECT)  # glibc 2.35
if(VKPULSE_HAS_DL_FIND_OBJECT)
    add_library(heap_meter MODULE heap_meter/meter.cpp)
endif()

add_library(fault_layer MODULE fault_layer/layer.cpp)
target_include_directories(fault_layer PRIVATE ${PROJECT_SOURCE_DIR}/layer)
target_link_libraries(fault_layer PRIVATE vulkan_headers)
set_target_properties(fault_layer PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(fault_layer PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
configure_file(fault_layer/fault_layer.json ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fault_layer.json COPYONLY)
