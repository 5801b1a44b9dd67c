#include "sources/nccl/call.h"

#include "agent/memory.h"

#define FIRST_CAPACITY ((size_t)100)

bool call_list_add(struct call_list *list, const struct nccl_call *call)
{
    if (list->count == list->capacity) {
        size_t count = list->count, capacity = MAX(4 * count, FIRST_CAPACITY);
        struct nccl_call *items = sys_map(capacity * sizeof *items);
        if (!items) {
            session_count(FAILURE_NO_MEMORY);
            return false;
        }
        memcpy(items, list->items, count * sizeof *items);
        call_list_free(list);
        *list = (struct call_list){.items = items, .count = count, .capacity = capacity};
    }
    memcpy(&list->items[list->count++], call, sizeof *call);
    return true;
}

void call_list_free(struct call_list *list)
{
    if (list->items)
        sys_unmap(list->items, list->capacity * sizeof *list->items);
    *list = (struct call_list){0};
}
