// Serves programs that were built with Coz's coz.h. They ask dlsym for its functions, so answering
// there needs no further library and no exported name.
#include "sources/causal/delays.h"
#include "sources/causal/progress.h"

enum { COZ_THROUGHPUT = 1, COZ_BEGIN, COZ_END };

static struct point_counter *get_counter(int kind, const char *name)
{
    if (!name || !thread_current())
        return NULL;
    struct progress_point *point =
        progress_point_for(kind == COZ_THROUGHPUT ? POINT_THROUGHPUT : POINT_REQUESTS,
                           name_intern(NAME_PROGRESS, name));
    return !point ? NULL : kind == COZ_BEGIN ? &point->arrivals : &point->visits;
}

static void post_block(int skips_delays)
{
    if (skips_delays)
        delays_wait_end(CALLER);
    else
        delays_wait_cancel();
}

static void add_delays(void)
{
    delays_before_wake(CALLER);
}

// dlsym's answer depends on its return address, so this must leave by a tail jump.
HOOK(void *, dlsym, (void *library, const char *name), .modules = "libc.so\0libdl\0",
     .wanted = &agent.options.causal)
{
    static const struct {
        const char *name;
        void *function;
    } offered[] = {{"_coz_get_counter", (void *)get_counter},
                   {"_coz_pre_block", (void *)delays_wait_begin},
                   {"_coz_post_block", (void *)post_block},
                   {"_coz_add_delays", (void *)add_delays}};
    for (size_t i = 0; !library && i < COUNT_OF(offered); i++)
        if (text_equal(name, offered[i].name))
            return offered[i].function;
    return ((void *(*)(void *, const char *))hook_dlsym.original)(library, name);
}
