# The target vulkan_headers: Vulkan's headers and the layer's tables, generated from the pinned registry.
set(generator_dir ${PROJECT_SOURCE_DIR}/layer/generate)
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
set(registry_dir ${PROJECT_BINARY_DIR}/registry)
file(STRINGS ${generator_dir}/requirements.txt registry_pin)
string(REGEX REPLACE ".*==" "" registry_version ${registry_pin})

set(generator_python ${CMAKE_COMMAND} -E env
    "PYTHONPATH=${PROJECT_SOURCE_DIR}/layer:${registry_dir}:$ENV{PYTHONPATH}" ${Python_EXECUTABLE} -B)
execute_process(
    COMMAND ${generator_python} -c "from importlib.metadata import version; print(version('vulkan-object'), end='')"
    OUTPUT_VARIABLE found_version ERROR_QUIET)
if(NOT found_version STREQUAL registry_version)
    file(REMOVE_RECURSE ${registry_dir})
    execute_process(
        COMMAND ${Python_EXECUTABLE} -m pip install --quiet --target ${registry_dir} ${registry_pin}
        RESULT_VARIABLE pip_failed)
    if(pip_failed)
        message(FATAL_ERROR "The build needs the Python package ${registry_pin}, and ${Python_EXECUTABLE} -m pip "
                            "could not fetch it. Install pip, or pass -DPython_EXECUTABLE= a Python that has it.")
    endif()
endif()

file(GLOB generator_sources CONFIGURE_DEPENDS ${generator_dir}/*.py ${generator_dir}/*.txt)
add_custom_command(
    OUTPUT ${generated_dir}/registry.h ${generated_dir}/arguments.h ${generated_dir}/vulkan/vulkan_core.h
    COMMAND ${generator_python} -m generate ${generated_dir}
    DEPENDS ${generator_sources}
    COMMENT "Generating Vulkan's headers"
    VERBATIM)
add_custom_target(generate_vulkan_headers DEPENDS ${generated_dir}/registry.h)

add_library(vulkan_headers INTERFACE)
add_dependencies(vulkan_headers generate_vulkan_headers)
target_include_directories(vulkan_headers SYSTEM INTERFACE ${generated_dir} ${PROJECT_SOURCE_DIR}/layer/include/vulkan)
