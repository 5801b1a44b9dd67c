// The counters of a GPU's sensors are named gpuN.SENSOR, and the fact gpuN has its PCI address.
#pragma once
#include "capture/catalog.h"

void sensed_device_add(struct catalog *catalog, unsigned number, const char *address);
// The address of the device that the counter is of; "" if it is of none.
const char *sensed_device_address(const struct catalog *catalog, const char *counter);
// Its N, by a name that has its address. False if its sensors were not read.
bool sensed_device_number(const struct catalog *catalog, const char *device, uint64_t *number);
// One more than the highest N.
uint64_t sensed_device_count(const struct catalog *catalog);
