#include "sources/cuda/tool/cupti.h"

#define VENDOR_PREFIX "cupti"

struct cupti cupti;
__thread unsigned own_calls;

struct refusal cupti_bind(void *library)
{
    struct cupti vendor;
    const char *missing = NULL;
    uint32_t version = 0;
    CUPTI_FUNCTIONS(VENDOR_BIND)
    dlerror();
    if (missing)
        return (struct refusal){"this CUPTI has no %s", missing};
    if (vendor.GetVersion(&version) != 0 || version < OLDEST_CUPTI || version > NEWEST_CUPTI)
        return (struct refusal){"this version of CUPTI is not known, only those of %s",
                                "CUDA 10 to 13"};
    cupti = vendor;
    return (struct refusal){0};
}

const char *cupti_status_text(int status)
{
    const char *text = NULL;
    return cupti.GetResultString(status, &text) == 0 && text ? text : "an unknown error";
}
