# The Yocto SDK whose environment-setup script was sourced. CMake takes CXX, CXXFLAGS and LDFLAGS from it by itself.
# An SDK has a toolchain file of its own only if it was made with nativesdk-cmake.
if(NOT DEFINED ENV{SDKTARGETSYSROOT})
    message(FATAL_ERROR "No Yocto SDK is set up in this shell. Source its environment-setup-* script first.")
endif()
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{OECORE_TARGET_ARCH})
set(CMAKE_SYSROOT $ENV{SDKTARGETSYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
