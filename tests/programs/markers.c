// Ranges and marks of NVTX or, with ROCTX defined, of ROCTx; and two calls of NCCL.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#ifdef ROCTX
#define API(name) roctx##name
#define nvtxRangeEnd roctxRangeStop
int roctxRangePushA(const char *), roctxRangePop(void);
void roctxMarkA(const char *), roctxRangeStop(uint64_t);
uint64_t roctxRangeStartA(const char *);
int ncclAllReduce(const void *, void *, size_t, int, int, void *, void *),
    ncclSend(const void *, size_t, int, int, void *, void *);
#else
#define API(name) nvtx##name
#include <nvtx3/nvToolsExt.h>
#endif

int main(void)
{
    uint64_t early = API(RangeStartA)("early");
    API(RangePushA)("outer");
    uint64_t late = API(RangeStartA)("late");
    API(RangePushA)("inner");
    sleep_ms(20);
    API(MarkA)("mark");
    API(RangePop)();
    nvtxRangeEnd(early);
    API(RangePop)();
    nvtxRangeEnd(late);
#ifdef ROCTX
    printf("%d %d\n", ncclAllReduce(NULL, NULL, 100, 7, 0, NULL, NULL),
           ncclSend(NULL, 10, 8, 3, NULL, NULL));
#else
    nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
    nvtxEventAttributes_t attributes = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                        .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxMarkW(L"wide \u00e9\u20ac");
    nvtxDomainRangePop(domain);
#endif
    return 0;
}
