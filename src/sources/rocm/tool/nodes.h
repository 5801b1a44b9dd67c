// ROCm's tracers number devices as the kernel's driver does, whose *nodes* include processors.
#pragma once
#include "sources/gpu/tool/device.h"

// Never NULL. `model` may be.
const struct device *node_device(unsigned node, const char *model);
// By an address such as 0000:83:00.0. NULL if no node is there.
const struct device *node_device_at(const char *address);
// Whether the process may open the driver and that node's GPU.
bool node_is_open_to_us(unsigned node);
