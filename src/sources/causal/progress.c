#include "sources/causal/progress.h"

#include "agent/state.h"
#include "bare/hash.h"
#include "sources/causal/delays.h"

#define MAX_OPEN_REGIONS 64u

struct thread_progress {
    struct {
        arena_ref name;
        enum point_kind kind;
        struct progress_point *point;
    } recent[32];
    unsigned open_count;
    struct open_region {
        arena_ref name;
        uint64_t start_ticks;
    } open[MAX_OPEN_REGIONS];
};

THREAD_STATE(struct thread_progress, progress_of);

static struct thread_progress *own_progress(void)
{
    struct thread *thread = thread_current();
    return thread ? progress_of(thread) : NULL;
}

// The key must be the same in every process, so of an address only the offset in its page counts.
static struct progress_point *find_or_add(enum point_kind kind, arena_ref ref)
{
    const struct wire_name *name = arena_at(&agent.session->arena, ref, sizeof *name);
    if (!name)
        return NULL;
    uint64_t key = hash_word(hash_bytes(name->text, text_length(name->text)) +
                             name->address % CPU_MIN_PAGE_BYTES * POINT_KINDS + kind) |
                   1;
    // A quarter of the table is kept for the progress points that the program names itself.
    unsigned room = kind >= POINT_REGION ? MAX_POINTS * 3 / 4 : MAX_POINTS;
    for (unsigned i = 0; i < room; i++) {
        struct progress_point *point = &causal_page->points[i];
        uint64_t seen = LOAD(point->key);
        if (!seen && COMPARE_SWAP(point->key, seen, key)) {
            point->kind = kind;
            point->pid = agent.session->pid;
            point->name = ref;
            text_append(point->text, point->text + sizeof point->text, name->text);
            STORE(point->is_ready, true);
            return point;
        }
        if (seen == key)
            return point;
    }
    STORE(causal_page->points_refused, true);
    return NULL;
}

struct progress_point *progress_point_for(enum point_kind kind, arena_ref name)
{
    struct thread_progress *own = own_progress();
    if (!own)
        return NULL;
    __typeof__(*own->recent) *recent = &own->recent[hash_word(name) % COUNT_OF(own->recent)];
    if (recent->name != name || recent->kind != kind)
        *recent =
            (__typeof__(*recent)){.name = name, .kind = kind, .point = find_or_add(kind, name)};
    return recent->point;
}

void progress_visit(enum point_kind kind, arena_ref name)
{
    struct progress_point *point = progress_point_for(kind, name);
    if (!point)
        return;
    delays_at_progress_point(name);
    uint64_t visit = FETCH_ADD(point->visits.count, 1) + 1;
    point->stamp_ticks = delays_virtual_ticks();
    STORE(point->stamped_visit, visit);
}

void progress_arrive(arena_ref name)
{
    struct progress_point *point = progress_point_for(POINT_REQUESTS, name);
    delays_before_wake(name + 1);
    if (point)
        FETCH_ADD(point->arrivals.count, 1);
}

void progress_region_begin(arena_ref name)
{
    struct thread_progress *own = own_progress();
    delays_before_wake(name + 1);
    if (own && own->open_count < MAX_OPEN_REGIONS)
        own->open[own->open_count++] =
            (struct open_region){.name = name, .start_ticks = delays_virtual_ticks()};
}

void progress_region_end(arena_ref name)
{
    struct thread_progress *own = own_progress();
    unsigned depth = own ? own->open_count : 0;
    while (depth && name && own->open[depth - 1].name != name)
        depth--;
    if (!depth)
        return;
    struct open_region region = own->open[depth - 1];
    for (own->open_count--; depth <= own->open_count; depth++)
        own->open[depth - 1] = own->open[depth];
    struct progress_point *point = progress_point_for(POINT_REGION, region.name);
    delays_settle();
    if (point)
        FETCH_ADD(point->latency_ticks, excess(delays_virtual_ticks(), region.start_ticks));
    progress_visit(POINT_REGION, region.name);
}
