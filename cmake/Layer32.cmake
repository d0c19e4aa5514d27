# A second build of the layer, for 32-bit x86 programs, where a compiler can make one. Debug builds are spared the time.
set(can_build OFF)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_BUILD_TYPE STREQUAL "Release")
    find_program(compiler_32 NAMES i686-linux-gnu-g++ c++ NO_CACHE)
    file(WRITE ${PROJECT_BINARY_DIR}/check32.cpp "#include <string>\n#include <span>\nint main() {}\n")
    execute_process(COMMAND ${compiler_32} -m32 -std=c++20 -static-libstdc++ check32.cpp -o check32
        WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(failed EQUAL 0)
        set(can_build ON)
    endif()
endif()
if(NOT DEFINED VKPULSE_32_BIT)
    set(VKPULSE_32_BIT ${can_build})
endif()
if(NOT VKPULSE_32_BIT)
    return()
endif()

include(ExternalProject)
set(build_32 ${PROJECT_BINARY_DIR}/i686)
# A unity build with little optimisation takes a fraction of the time of the main one.
ExternalProject_Add(vkpulse_layer_32
    SOURCE_DIR ${PROJECT_SOURCE_DIR}
    BINARY_DIR ${build_32}
    CONFIGURE_COMMAND ${CMAKE_COMMAND} -E env --unset=CXXFLAGS --unset=LDFLAGS "PYTHONPATH=${registry_dir}:$ENV{PYTHONPATH}"
        ${CMAKE_COMMAND} -S <SOURCE_DIR> -B <BINARY_DIR> -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
        -DCMAKE_TOOLCHAIN_FILE=${PROJECT_SOURCE_DIR}/cmake/toolchains/i686.cmake -DPython_EXECUTABLE=${Python_EXECUTABLE}
        -DCMAKE_UNITY_BUILD=ON "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG" -DCMAKE_MODULE_LINKER_FLAGS=-s
    BUILD_COMMAND ${CMAKE_COMMAND} --build <BINARY_DIR>
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
install(FILES ${build_32}/layer/libVkLayer_vkpulse.so DESTINATION vkpulse/layer/i686)

# It has a name of its own, since a loader that does not know "library_arch" takes only one layer of a name.
set(manifest ${PROJECT_BINARY_DIR}/manifests/VkLayer_vkpulse_32.json)
configure_file(${PROJECT_SOURCE_DIR}/manifests/implicit_32.json.in ${manifest} @ONLY)
install(FILES ${manifest} DESTINATION vkpulse/layer/vulkan/implicit_layer.d)
