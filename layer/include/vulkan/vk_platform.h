// What the generated vulkan_core.h expects of the platform, for Linux.
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): the generated header uses the global names.
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#define VKAPI_ATTR
#define VKAPI_CALL
#define VKAPI_PTR
