#include "recorder/process/shared_lists.h"

// Ends the walk of a list that the program keeps changing.
#define MAX_LIST_LENGTH (16 * MIB)

void shared_list_take(struct arena_view *arena, arena_ref *stack, id_vec *refs)
{
    const struct arena_node *node;
    for (arena_ref ref = LOAD(*stack) ? EXCHANGE(*stack, 0) : 0;
         refs->count < MAX_LIST_LENGTH && (node = arena_at(arena, ref, sizeof *node));
         ref = LOAD(node->next)) {
        // In a list that the program has corrupted into a cycle, the walk meets its own middle.
        if (refs->count && refs->items[refs->count / 2] == ref)
            break;
        VEC_PUSH(*refs, ref);
    }
    id_vec_reverse(refs);
}

void arena_note_unmapped(struct sink *out)
{
    catalog_note(out->catalog, "the recorder ran out of address space (see ulimit -v): it "
                               "could not read some events, and there may be more than it counted");
}

void arena_count_damage(struct sink *out, struct process *process)
{
    if (process->space.arena.lacks_segment) {
        out->writer.lost_events++;
        arena_note_unmapped(out);
        return;
    }
    process->space.is_damaged = true;
    out->writer.lost_events++;
    catalog_note(out->catalog, "the program wrote into kymo's buffers: events were lost, and "
                               "its figures from then on may be wrong");
}
