// Stands in for roctracer 4.1, which has one callback and one pool for each domain. It holds its
// records back until it is flushed.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "hip.h"

#define DATA_BYTES 1520

enum { HSA_CALLS, HSA_WORK, HIP_WORK, HIP_CALLS };

static void (*on_call)(uint32_t, uint32_t, const void *, void *);
static void (*on_records)(const char *, const char *, void *);
static _Alignas(8) char records[MAX_WORK][64];
static size_t record_count;
static bool takes_work;

static void tell(uint32_t id, char *data, uint32_t phase)
{
    PUT(data, 8, uint32_t, phase);
    on_call(HIP_CALLS, id, data, NULL);
}

static void on_enter(uint32_t id, char *data)
{
    tell(id, data, 0);
}

static void on_leave(uint32_t id, char *data)
{
    tell(id, data, 1);
}

static int on_event(uint32_t domain, __attribute__((unused)) uint32_t id, char *data)
{
    static uint64_t correlation;
    if (domain == HIP_WORK && takes_work && data)
        memcpy(records[__atomic_fetch_add(&record_count, 1, __ATOMIC_SEQ_CST)], data,
               sizeof *records);
    if (domain != HIP_CALLS || !on_call)
        return domain == HIP_WORK && takes_work ? 0 : -1;
    PUT(data, 0, uint64_t, __atomic_add_fetch(&correlation, 1, __ATOMIC_SEQ_CST));
    PUT(data, DATA_BYTES + 16, void *, on_enter);
    PUT(data, DATA_BYTES + 24, void *, on_leave);
    return 0;
}

static void engage(void)
{
    if (!on_call && !takes_work)
        ((void (*)(void *))dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback"))((void *)on_event);
}

int roctracer_version_major(void)
{
    return 4;
}

const char *roctracer_op_string(uint32_t domain, uint32_t id)
{
    return domain == HIP_CALLS ? ((const char *(*)(uint32_t))dlsym(RTLD_DEFAULT, "hipApiName"))(id)
                               : NULL;
}

int roctracer_enable_op_activity_expl(int domain)
{
    return domain != HSA_WORK;
}

int roctracer_get_timestamp(uint64_t *ns)
{
    *ns = boot_clock_ns();
    return 0;
}

int roctracer_open_pool_expl(const char *properties, void **pool)
{
    memcpy(&on_records, properties + 32, sizeof on_records);
    *pool = records;
    return 0;
}

int roctracer_enable_domain_callback(int domain,
                                     void (*callback)(uint32_t, uint32_t, const void *, void *))
{
    engage();
    on_call = domain == HIP_CALLS ? callback : on_call;
    return 0;
}

int roctracer_enable_domain_activity_expl(int domain, const void *pool)
{
    engage();
    takes_work = domain == HIP_WORK && pool == records;
    return !takes_work;
}

int roctracer_next_record(const char *record, const char **next)
{
    *next = record + sizeof *records;
    return 0;
}

int roctracer_flush_activity_expl(void)
{
    on_records(records[0], records[record_count], NULL);
    record_count = 0;
    return 0;
}
