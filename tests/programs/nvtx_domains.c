// Ranges of three domains that end in another order than they began.
#include <nvtx3/nvToolsExt.h>

static void push(const char *domain, const char *name)
{
    nvtxDomainRangePushEx(nvtxDomainCreateA(domain),
                          &(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                   .message.ascii = name});
}

int main(void)
{
    push("a", "in a");
    nvtxRangePushA("plain");
    push("b", "in b");
    nvtxDomainRangePop(nvtxDomainCreateA("unused"));
    nvtxMarkA("first");
    nvtxDomainRangePop(nvtxDomainCreateW(L"a"));
    nvtxMarkA("second");
    nvtxRangePop();
    nvtxMarkA("third");
    nvtxDomainRangePop(nvtxDomainCreateA("b"));
    nvtxMarkA("fourth");
    return 0;
}
