#include "agent/points.h"

#include "agent/delays.h"
#include "bare/hash.h"

#define MAX_OPEN_REGIONS 64u

struct thread_points {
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

static struct thread_points *own_points(void)
{
    struct thread *thread = thread_current();
    return thread ? THREAD_STATE(thread, STATE_POINTS, struct thread_points) : NULL;
}

// A place in the code has the same offset in its page in every process.
static struct progress_point *find_or_add(enum point_kind kind, arena_ref ref)
{
    const struct wire_name *name = arena_at(&agent.session->arena, ref, sizeof *name);
    if (!name)
        return NULL;
    uint64_t key = hash_word(hash_bytes(name->text, text_length(name->text)) +
                             name->address % CPU_PAGE_BYTES * POINT_KINDS + kind) |
                   1;
    // The program's own points must find room.
    unsigned room = kind >= POINT_REGION ? MAX_POINTS * 3 / 4 : MAX_POINTS;
    for (unsigned i = 0; i < room; i++) {
        struct progress_point *point = &agent.causal->points[i];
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
    STORE(agent.causal->points_refused, true);
    return NULL;
}

struct progress_point *point_named(enum point_kind kind, arena_ref name)
{
    struct thread_points *own = own_points();
    if (!own)
        return NULL;
    __typeof__(*own->recent) *recent = &own->recent[hash_word(name) % COUNT_OF(own->recent)];
    if (recent->name != name || recent->kind != kind)
        *recent = (__typeof__(*recent)){name, kind, find_or_add(kind, name)};
    return recent->point;
}

void point_visit(enum point_kind kind, arena_ref name)
{
    struct progress_point *point = point_named(kind, name);
    if (!point)
        return;
    delays_mark(name);
    uint64_t visit = FETCH_ADD(point->visits.count, 1) + 1;
    point->stamp_ticks = delays_virtual_ticks();
    STORE(point->stamped_visit, visit);
}

void point_arrive(arena_ref name)
{
    struct progress_point *point = point_named(POINT_REQUESTS, name);
    delays_pass(name + 1);
    if (point)
        FETCH_ADD(point->arrivals.count, 1);
}

void point_region_begin(arena_ref name)
{
    struct thread_points *own = own_points();
    delays_pass(name + 1);
    if (own && own->open_count < MAX_OPEN_REGIONS)
        own->open[own->open_count++] = (struct open_region){name, delays_virtual_ticks()};
}

void point_region_end(arena_ref name)
{
    struct thread_points *own = own_points();
    unsigned depth = own ? own->open_count : 0;
    while (depth && name && own->open[depth - 1].name != name)
        depth--;
    if (!depth)
        return;
    struct open_region region = own->open[depth - 1];
    for (own->open_count--; depth <= own->open_count; depth++)
        own->open[depth - 1] = own->open[depth];
    struct progress_point *point = point_named(POINT_REGION, region.name);
    delays_settle();
    if (point)
        FETCH_ADD(point->latency_ticks, excess(delays_virtual_ticks(), region.start_ticks));
    point_visit(POINT_REGION, region.name);
}
