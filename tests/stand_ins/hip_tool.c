// Stands in for a user's own tool of rocprofiler-sdk. AMD's samples decline unless they are first.
#include <stdio.h>

#include "hip.h"

#ifdef FORCED
#define rocprofiler_configure own_configure
#endif

const void *rocprofiler_configure(__attribute__((unused)) uint32_t version,
                                  __attribute__((unused)) const char *text, uint32_t priority)
{
    printf("tool %u\n", priority);
    return NULL;
}
