# Two layers in one library, and a heap to preload. tests/faults/injection.py puts them around vkpulse.
set(CMAKE_UNITY_BUILD OFF)  # clang-tidy finds this folder's settings only from a file in it
add_library(failing_layers MODULE layers.cpp)
target_include_directories(failing_layers PRIVATE ${PROJECT_SOURCE_DIR}/layer)
target_link_libraries(failing_layers PRIVATE vulkan_headers ${CMAKE_DL_LIBS})
target_compile_options(failing_layers PRIVATE -O0)

add_library(failing_heap MODULE heap.cpp)
target_link_libraries(failing_heap PRIVATE ${CMAKE_DL_LIBS})

foreach(library failing_layers failing_heap)
    set_target_properties(${library} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
endforeach()
