#include "agent/events/annotations.h"

#include "agent/events/lane.h"
#include "agent/events/names.h"

// With MAX_ANNOTATIONS, it keeps a record well within the largest block.
#define MAX_STRING_BYTES UINT64_C(1024)

_Static_assert((int)KYMO_STRING == (int)ARGUMENT_STRING && (int)KYMO_INT == (int)ARGUMENT_INT,
               "the same order");

static size_t string_bytes(const struct kymo_annotation *annotation)
{
    const char *text = annotation->type == KYMO_STRING ? annotation->value.as_string : NULL;
    size_t size = 0;
    while (text && size < MAX_STRING_BYTES && text[size])
        size++;
    return size;
}

static bool is_valid(const struct kymo_annotation *annotation)
{
    return annotation->name && (unsigned)annotation->type <= KYMO_STRING;
}

void emit_annotated(struct thread *thread, enum record_kind kind, arena_ref name,
                    const struct kymo_annotation *annotations, size_t count)
{
    count = MIN(count, MAX_ANNOTATIONS);
    uint16_t string_sizes[MAX_ANNOTATIONS];
    size_t payload_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        string_sizes[i] = is_valid(&annotations[i]) ? (uint16_t)string_bytes(&annotations[i]) : 0;
        payload_bytes += sizeof(struct record_argument) + ALIGN_UP(string_sizes[i], UINT64_C(8));
    }
    struct lane *lane = lane_claim(thread);
    struct record *record =
        lane ? lane_reserve(thread, lane, record_bytes_for(payload_bytes)) : NULL;
    if (!record)
        return;

    char *at = (char *)(record + 1);
    for (size_t i = 0; i < count; i++) {
        const struct kymo_annotation *annotation = &annotations[i];
        struct record_argument *argument = (struct record_argument *)at;
        argument->name = is_valid(annotation) ? name_intern(NAME_PLAIN, annotation->name) : 0;
        argument->type = annotation->type;
        argument->value =
            annotation->type == KYMO_STRING ? string_sizes[i] : annotation->value.as_uint;
        memcpy(argument + 1, annotation->value.as_string, string_sizes[i]);
        at += sizeof *argument + ALIGN_UP(string_sizes[i], UINT64_C(8));
    }
    *record = record_make(kind, name, payload_bytes, ticks_now());
    lane_commit(lane, record_bytes_for(payload_bytes));
}
