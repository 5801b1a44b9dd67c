#include "recorder/events/unfinished_locks.h"

#include <inttypes.h>

#include "binary/symbols/names.h"
#include "recorder/symbols/module_files.h"

static bool is_tallied(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_SPINLOCK ||
           kind == WAIT_CONDITION || kind == WAIT_SEMAPHORE || kind == WAIT_BARRIER ||
           kind == WAIT_OMP_LOCK;
}

void lock_count_unfinished(struct sink *out, struct process *process, const struct wait *wait,
                           uint32_t stack, uint64_t end_ns)
{
    if (!out->options.lock_waits || !is_tallied(wait->kind) || wait->start_ns >= end_ns)
        return;
    const struct mapping *mapping = mapping_around(process, wait->object);
    SCOPED_MEMORY char *lock = mapping
                                   ? name_of_variable(&mapping->file->image, mapping->file->name,
                                                      wait->object - mapping->unwind.bias)
                                   : text_format("0x%" PRIx64, wait->object);
    tally_add(out->catalog,
              (struct tally_item){
                  .track = process_track(out, process),
                  .kind = TALLY_LOCK,
                  .name = catalog_string(out->catalog, wait_kind_name(wait->kind)),
                  .subject = catalog_string(out->catalog, lock),
                  .stack = stack,
                  .number = wait->object,
                  .values = {[LOCK_WAITS] = 1, [LOCK_WAIT_TIME] = end_ns - wait->start_ns}});
}
