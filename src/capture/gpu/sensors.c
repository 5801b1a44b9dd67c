#include "capture/gpu/sensors.h"

#include <inttypes.h>

#include "bare/text.h"

#define FACT_SENSED_DEVICES "gpu_count"
// Bounds a number from a damaged capture.
#define MOST_DEVICES 4096

uint64_t sensed_device_count(const struct catalog *catalog)
{
    return MIN(fact_value(catalog, FACT_SENSED_DEVICES), MOST_DEVICES);
}

void sensed_device_add(struct catalog *catalog, unsigned number, const char *address)
{
    SCOPED_MEMORY char *name = text_format("gpu%u", number);
    fact_set_text(catalog, name, address);
    fact_set(catalog, FACT_SENSED_DEVICES, MAX(sensed_device_count(catalog), number + 1));
}

const char *sensed_device_address(const struct catalog *catalog, const char *counter)
{
    if (!text_after(counter, "gpu") || !strchr(counter, '.'))
        return "";
    SCOPED_MEMORY char *name = text_copy_part(counter, strcspn(counter, "."));
    return fact_text(catalog, name);
}

bool sensed_device_number(const struct catalog *catalog, const char *device, uint64_t *number)
{
    for (*number = 0; *number < sensed_device_count(catalog); ++*number) {
        SCOPED_MEMORY char *name = text_format("gpu%" PRIu64, *number);
        if (*fact_text(catalog, name) && strstr(device, fact_text(catalog, name)))
            return true;
    }
    return false;
}
