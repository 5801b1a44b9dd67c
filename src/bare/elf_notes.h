// Walks the notes of an ELF segment or section.
#pragma once
#include "bare/cursor.h"
#include "bare/text.h"

struct elf_note {
    const char *owner;
    uint32_t type;
    struct bytes content;
};

// `alignment` is the segment's: notes are padded to 8 bytes if it says so, else to 4.
static inline bool elf_note_next(struct cursor *in, uint64_t alignment, struct elf_note *note)
{
    uint64_t unit = alignment == 8 ? 8 : 4;
    uint64_t owner_size = cursor_fixed(in, 4), content_size = cursor_fixed(in, 4);
    note->type = (uint32_t)cursor_fixed(in, 4);
    struct cursor owner = cursor_over(cursor_bytes(in, ALIGN_UP(12 + owner_size, unit) - 12));
    note->owner = cursor_string(&owner);
    note->content = cursor_bytes(in, content_size);
    bool whole = !in->failed;
    cursor_bytes(in, ALIGN_UP(content_size, unit) - content_size);
    return whole;
}

static inline bool elf_note_is(const struct elf_note *note, const char *owner, uint32_t type)
{
    return note->type == type && text_equal(note->owner, owner);
}
