// Which device a handle stands for, and the memory that the program has on it.
#pragma once
#include "sources/gpu/tool/device.h"

// Never NULL.
const struct device *device_of_handle(long handle);
// Takes what a function that creates a buffer, an image or a pipe has given.
void devices_add_object(long object);
void devices_add_shared_memory(long context, uint64_t address, uint64_t bytes);
