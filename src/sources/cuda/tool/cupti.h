// The one copy of CUPTI that kymo uses.
#pragma once
#include "sources/cuda/tool/cupti_layouts.h"
#include "sources/gpu/tool/library.h"

// clang-format off
#define CUPTI_FUNCTIONS(X) \
    X(GetVersion, (uint32_t *)) X(GetTimestamp, (uint64_t *)) X(GetResultString, (int, const char **)) \
    X(GetCallbackName, (int, uint32_t, const char **)) X(GetDeviceId, (void *, uint32_t *)) \
    X(Subscribe, (void **, void *, void *)) X(Unsubscribe, (void *)) X(Finalize, (void)) \
    X(EnableDomain, (uint32_t, void *, int)) X(EnableCallback, (uint32_t, void *, int, uint32_t)) \
    X(ActivityRegisterCallbacks, (void *, void *)) X(ActivityEnable, (int)) X(ActivityDisable, (int)) \
    X(ActivityFlushAll, (uint32_t)) X(ActivityGetNextRecord, (uint8_t *, size_t, void **)) \
    X(ActivityGetNumDroppedRecords, (void *, uint32_t, size_t *)) \
    X(ActivityConfigureUnifiedMemoryCounter, (struct unified_setting *, uint32_t))
// clang-format on

extern struct cupti {
    CUPTI_FUNCTIONS(VENDOR_FIELD)
} cupti;

// While it is not 0, this thread's calls of CUPTI and of the driver are not the program's.
extern __thread unsigned own_calls;

static inline int own_call_end(int status)
{
    own_calls--;
    return status;
}

#define OWN_CALL(call) (own_calls++, own_call_end((int)(call)))

// Why CUDA is not traced. `detail` takes the place of the %s.
struct refusal {
    const char *reason, *detail;
};

// Fills in `cupti` from a loaded library. The reason is NULL on success.
struct refusal cupti_bind(void *library);
const char *cupti_status_text(int status);
