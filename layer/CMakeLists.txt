find_package(Threads REQUIRED)

file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS *.cpp)
add_library(vkpulse_layer MODULE ${layer_sources})
set_target_properties(vkpulse_layer PROPERTIES OUTPUT_NAME VkLayer_vkpulse CXX_VISIBILITY_PRESET hidden)
target_include_directories(vkpulse_layer PRIVATE .)
target_compile_definitions(vkpulse_layer PRIVATE VK_NO_PROTOTYPES _FILE_OFFSET_BITS=64)
target_compile_options(vkpulse_layer PRIVATE -ffunction-sections -fdata-sections -fno-plt -fno-tree-vectorize)
# Most files include these, and parsing them takes longer than compiling a typical file.
target_precompile_headers(vkpulse_layer PRIVATE core/device.h core/recording.h <algorithm> <functional>)
unity_by_folder(vkpulse_layer)
# Each file that includes core/wrapping.h needs its own copy of it.
file(GLOB wrapping_sources CONFIGURE_DEPENDS features/*/feature.cpp)
set_source_files_properties(${wrapping_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(vkpulse_layer PRIVATE vulkan_headers Threads::Threads ${CMAKE_DL_LIBS})
# The program may bring another libstdc++, and the loader unloads layers whose thread still runs.
target_link_options(vkpulse_layer PRIVATE
    LINKER:-z,nodelete,--gc-sections,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ VKPULSE_HAS_STATIC_LIBSTDCXX)
if(VKPULSE_HAS_STATIC_LIBSTDCXX)
    target_link_options(vkpulse_layer PRIVATE -static-libstdc++ -static-libgcc)
else()
    message(WARNING "This compiler has no static libstdc++, so the layer will need libstdc++.so.6 at run time. "
                    "In a Yocto SDK, the package libstdc++-staticdev adds it.")
endif()
include(${PROJECT_SOURCE_DIR}/cmake/Manifests.cmake)
