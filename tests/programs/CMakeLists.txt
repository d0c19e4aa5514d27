# The programs that the tests and benchmarks profile. Each is self-contained: bin/ can be copied to another machine.
find_program(GLSLANG NAMES glslangValidator glslang REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR})
add_link_options(-static-libstdc++ -static-libgcc)

# shaders/mix.comp becomes the array mix_comp in mix.comp.h.
function(embed_shaders target environment)
    foreach(shader ${ARGN})
        string(MAKE_C_IDENTIFIER ${shader} variable)
        add_custom_command(
            OUTPUT ${shader}.h
            COMMAND ${GLSLANG} --quiet --target-env ${environment} --vn ${variable} -o ${shader}.h
                    ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${shader}
            DEPENDS shaders/${shader}
            VERBATIM)
        target_sources(${target} PRIVATE ${shader}.h)
    endforeach()
endfunction()

add_library(test_common STATIC common/device.cpp common/resources.cpp common/worker.cpp)
target_link_libraries(test_common PUBLIC vulkan_headers Threads::Threads ${CMAKE_DL_LIBS})
embed_shaders(test_common vulkan1.0 mix.comp)

add_executable(workload workload/main.cpp)
target_link_libraries(workload PRIVATE test_common)
