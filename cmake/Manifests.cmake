# Installs the target vkpulse_layer with its two manifests, which share one name and one library:
# the implicit one answers to VKPULSE=1, and old loaders need the explicit one for VK_INSTANCE_LAYERS.
if(SKBUILD)
    set(library_dir vkpulse/layer)
    set(data_dir vkpulse/layer)
else()
    include(GNUInstallDirs)
    set(library_dir ${CMAKE_INSTALL_LIBDIR})
    set(data_dir ${CMAKE_INSTALL_DATADIR})
endif()
install(TARGETS vkpulse_layer LIBRARY DESTINATION ${library_dir})

# The manifests name the library relative to themselves, so that the installed tree can be moved.
cmake_path(ABSOLUTE_PATH library_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_library_dir)
cmake_path(ABSOLUTE_PATH data_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_data_dir)
foreach(kind implicit explicit)
    set(folder vulkan/${kind}_layer.d)
    set(manifest ${PROJECT_BINARY_DIR}/manifests/${kind}/VkLayer_vkpulse.json)
    file(RELATIVE_PATH library_path ${full_data_dir}/${folder} ${full_library_dir}/libVkLayer_vkpulse.so)
    configure_file(${PROJECT_SOURCE_DIR}/manifests/${kind}.json.in ${manifest} @ONLY)
    install(FILES ${manifest} DESTINATION ${data_dir}/${folder})
endforeach()
