// Stands in for roctracer 4.1. It holds its records back until it is flushed.
#include "hip.h"

static void (*on_call)(uint32_t, uint32_t, const void *, void *);
static void (*on_records)(const char *, const char *, void *);
static _Alignas(8) char records[16][64];
static size_t record_count;

static void call(uint32_t id, int is_exit, uint64_t correlation, const uint64_t *plain,
                 const uint64_t *with_copies)
{
    uint64_t data[2 + ARGUMENT_WORDS] = {correlation, (uint64_t)is_exit};
    memcpy(data + 2, with_copies ? with_copies : plain, ARGUMENT_WORDS * sizeof *data);
    on_call(3, id, data, NULL);
}

static void work(const struct work *done)
{
    put_activity(records[record_count++], done);
}

int roctracer_version_major(void)
{
    return 4;
}
const char *roctracer_op_string(uint32_t domain, uint32_t id)
{
    return domain == 3 ? hipApiName(id) : NULL;
}
int roctracer_enable_op_activity_expl(int domain)
{
    return domain != 1;
}

int roctracer_get_timestamp(uint64_t *ns)
{
    *ns = clock_ns(CLOCK_BOOTTIME);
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
    on_call = callback;
    pretended_tracer.call = domain == 3 ? call : pretended_tracer.call;
    return 0;
}

int roctracer_enable_domain_activity_expl(int domain, const void *pool)
{
    pretended_tracer.work = work;
    return domain != 2 || pool != records;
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
