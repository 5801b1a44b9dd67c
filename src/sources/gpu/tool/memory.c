#include "sources/gpu/tool/memory.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "sources/gpu/tool/work.h"

// Faults are reported late, so this many managed allocations are remembered after their end.
#define REMEMBERED_FREES 256
#define HOST_NAME "host"

struct allocation {
    uint64_t start, end, bytes;
    enum memory_kind kind;
    unsigned more_references;
    const struct device *device;
    source_tally own, whole, unified;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static struct {
    struct allocation allocation;
    uint64_t ns;
} freed[REMEMBERED_FREES];
static size_t freed_count;

// A child cannot use its parent's devices.
static void forget_all(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    tree = NULL;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, forget_all);
}

static int address_order(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static struct allocation *allocation_in(uint64_t address, uint64_t extent)
{
    struct allocation *const *found =
        tfind(&(struct allocation){.start = address, .end = address + MAX(extent, 1)}, &tree,
              address_order);
    return found ? *found : NULL;
}

static void free_all_in(uint64_t address, uint64_t extent)
{
    for (struct allocation *old; (old = allocation_in(address, extent)); free(old)) {
        tdelete(old, &tree, address_order);
        const source_tally tallies[] = {old->own, old->whole};
        for (size_t i = 0; i < COUNT_OF(tallies); i++) {
            kymo_source_add(tallies[i], HEAP_FREES, 1);
            kymo_source_add(tallies[i], HEAP_LIVE_BYTES, -old->bytes);
        }
        if (old->kind == MEMORY_MANAGED) {
            freed[freed_count % REMEMBERED_FREES].allocation = *old;
            freed[freed_count++ % REMEMBERED_FREES].ns = host_now_ns();
        }
    }
}

void memory_allocated(enum memory_kind kind, const struct device *device, uint64_t address,
                      uint64_t extent, uint64_t bytes)
{
    if (!address || !bytes || address + extent <= address)
        return;
    const char *name = kind == MEMORY_PINNED ? HOST_NAME : device ? device->name : "";
    source_tally site = kymo_source_site(0);
    struct allocation made = {
        .start = address,
        .end = address + extent,
        .bytes = bytes,
        .kind = kind,
        .device = device,
        .own = site ? kymo_source_tally(TALLY_DEVICE_MEMORY, name, kind, site) : 0,
        .whole = kymo_source_tally(TALLY_DEVICE_MEMORY, name, kind, 0),
        .unified = kind == MEMORY_MANAGED ? kymo_source_tally(TALLY_UNIFIED, name, kind, site) : 0};
    struct allocation *allocation = malloc(sizeof made);
    if (allocation)
        *allocation = made;
    pthread_mutex_lock(&lock);
    free_all_in(address, extent);
    bool is_kept = allocation && tsearch(allocation, &tree, address_order);
    const source_tally tallies[] = {made.own, made.whole};
    for (size_t i = 0; is_kept && i < COUNT_OF(tallies); i++) {
        kymo_source_add(tallies[i], HEAP_ALLOCATIONS, 1);
        kymo_source_add(tallies[i], HEAP_BYTES, bytes);
        kymo_source_raise(tallies[i], HEAP_PEAK_BYTES,
                          kymo_source_add(tallies[i], HEAP_LIVE_BYTES, bytes));
    }
    pthread_mutex_unlock(&lock);
    if (!is_kept) {
        free(allocation);
        kymo_source_count(FAILURE_NO_MEMORY);
    }
}

const struct device *memory_freed(uint64_t address, uint64_t extent)
{
    pthread_mutex_lock(&lock);
    const struct allocation *allocation = allocation_in(address, extent);
    const struct device *device = allocation ? allocation->device : NULL;
    free_all_in(address, extent);
    pthread_mutex_unlock(&lock);
    return device;
}

void memory_retain(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = allocation_in(address, 1);
    if (allocation)
        allocation->more_references++;
    pthread_mutex_unlock(&lock);
}

void memory_release(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = allocation_in(address, 1);
    if (allocation && !allocation->more_references--)
        free_all_in(address, 1);
    pthread_mutex_unlock(&lock);
}

enum memory_kind memory_kind_at(uint64_t address)
{
    pthread_mutex_lock(&lock);
    const struct allocation *allocation = allocation_in(address, 1);
    enum memory_kind kind = allocation ? allocation->kind : MEMORY_KINDS;
    pthread_mutex_unlock(&lock);
    return kind;
}

// Of those that had the address, it was the first to end after the event. A page may begin before
// the allocation that it is migrated for.
static source_tally unified_tally(const struct unified_event *event)
{
    struct allocation place = {
        .start = event->address,
        .end = event->address + (event->kind < UNIFIED_DEVICE_FAULTS ? MAX(event->amount, 1) : 1)};
    pthread_mutex_lock(&lock);
    const struct allocation *allocation = allocation_in(place.start, 1);
    allocation = allocation ? allocation : allocation_in(place.start, place.end - place.start);
    for (size_t i = freed_count; i > excess(freed_count, REMEMBERED_FREES); i--) {
        const struct allocation *old = &freed[(i - 1) % REMEMBERED_FREES].allocation;
        if (allocation && freed[(i - 1) % REMEMBERED_FREES].ns < event->start_ns)
            break;
        allocation = address_order(old, &place) ? allocation : old;
    }
    source_tally tally = allocation ? allocation->unified : 0;
    pthread_mutex_unlock(&lock);
    return tally ? tally
                 : kymo_source_tally(TALLY_UNIFIED, event->device ? event->device->name : "",
                                     MEMORY_MANAGED, 0);
}

void unified_report(const struct unified_event *event)
{
    static const char *const names[] = {[UNIFIED_TO_DEVICE] = MIGRATION_TO_DEVICE,
                                        [UNIFIED_TO_HOST] = MIGRATION_TO_HOST,
                                        [UNIFIED_BETWEEN_DEVICES] = MIGRATION_BETWEEN_DEVICES};
    source_tally tally = unified_tally(event);
    kymo_source_add(tally, event->kind, event->amount);
    if (event->kind >= COUNT_OF(names))
        return;
    // A fault lasts as long as the migrations that serve it, so its time is not added as well.
    kymo_source_add(tally, UNIFIED_TIME, event->duration_ns);
    const struct source_argument arguments[] = {
        {.name = ARG_BYTES, .type = ARGUMENT_AMOUNT, .value = event->amount},
        {.name = "address", .type = ARGUMENT_POINTER, .value = event->address},
        {.name = ARG_TRIGGER, .type = ARGUMENT_NAME, .value = (uintptr_t)event->trigger}};
    operation_report(
        (struct source_operation){.kind = OPERATION_COPY,
                                  .name = names[event->kind],
                                  .api = event->api,
                                  .device = event->device ? event->device->name : "GPU",
                                  .device_id = event->device ? event->device->id : NULL,
                                  .queue = "unified memory",
                                  .duration_ns = event->duration_ns},
        NULL, event->start_ns,
        (struct source_arguments){.items = arguments,
                                  .count = COUNT_OF(arguments) - !event->trigger});
}
