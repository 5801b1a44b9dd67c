// What kymo asks of the CUDA driver. None of it creates a context.
#pragma once
#include "sources/gpu/tool/device.h"

// The newest CUDA that it supports, such as 12. It may be asked while the driver starts.
unsigned driver_major_version(void);

// Call it only from the callback of an API call: there the driver holds no lock.
const struct device *device_of_context(void *context);
// By the number in an activity record. It calls nothing in the driver.
const struct device *device_numbered(uint32_t number);
