#include "agent/patching/protection.h"

#include <fcntl.h>

#include "agent/patching/module_image.h"
#include "bare/page.h"

// Longer than any patching takes, but finite: the patcher may have been killed by a debugger.
#define PATCHER_TIMEOUT_NS NS_PER_S

static bool program_protects_text;

// A line of /proc/self/maps begins "START-END rwxp ".
struct maps_line {
    unsigned field;
    struct text_piece piece;
};

// True when the character completes the part that matters.
static bool maps_line_take(struct maps_line *line, char character)
{
    uint64_t *number = line->field ? &line->piece.end : &line->piece.start;
    if (character == '\n')
        *line = (struct maps_line){0};
    else if (character == ' ' || (character == '-' && !line->field))
        return ++line->field == 3;
    else if (line->field < 2)
        *number = *number * 16 + (uint64_t)(character - (character < 'a' ? '0' : 'a' - 10));
    else if (line->field == 2)
        line->piece.protection |= character == 'r'   ? PROT_READ
                                  : character == 'w' ? PROT_WRITE
                                  : character == 'x' ? PROT_EXEC
                                                     : 0;
    return false;
}

// False unless the pieces cover all of the range.
static bool find_pieces(struct opened_text *text, uint64_t start, uint64_t end)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), size;
    if (fd < 0)
        return false;
    char buffer[512];
    struct maps_line line = {0};
    bool is_whole = true;
    while (is_whole && start < end && (size = SYS(read, fd, buffer, sizeof buffer)) > 0) {
        for (long i = 0; is_whole && start < end && i < size; i++) {
            if (!maps_line_take(&line, buffer[i]) || line.piece.end <= start)
                continue;
            is_whole = line.piece.start <= start && text->count < MAX_TEXT_PIECES;
            if (is_whole)
                text->pieces[text->count++] =
                    (struct text_piece){.start = start,
                                        .end = MIN(line.piece.end, end),
                                        .protection = line.piece.protection};
            start = line.piece.end;
        }
    }
    SYS(close, fd);
    return is_whole && start >= end;
}

static bool protect(const struct text_piece *piece, int more)
{
    bool is_open_anyway = !(~piece->protection & (PROT_READ | PROT_WRITE));
    return is_open_anyway ||
           SYS(mprotect, piece->start, piece->end - piece->start, piece->protection | more) == 0;
}

static bool open_pieces(struct opened_text *text)
{
    for (unsigned i = 0; i < text->count; i++) {
        if (!protect(&text->pieces[i], PROT_READ | PROT_WRITE)) {
            text->count = i;
            protection_close(text);
            return false;
        }
    }
    return true;
}

bool protection_open(struct opened_text *text, uint64_t start, uint64_t end)
{
    text->count = 0;
    return start >= end ||
           (find_pieces(text, ALIGN_DOWN(start, page_size_bytes()), end) && open_pieces(text));
}

bool protection_open_as(struct opened_text *text, uint64_t start, uint64_t end, int protection)
{
    text->count = start < end;
    text->pieces[0] = (struct text_piece){
        .start = ALIGN_DOWN(start, page_size_bytes()), .end = end, .protection = protection};
    return open_pieces(text);
}

void protection_close(const struct opened_text *text)
{
    for (unsigned i = 0; i < text->count; i++)
        protect(&text->pieces[i], 0);
}

static bool is_text(const struct module_table *table, uint64_t address)
{
    const struct module *module = module_table_find(table, address);
    return module && module_image_protection(module, address) & PROT_EXEC;
}

void protection_will_change(uint64_t start, uint64_t size)
{
    if (LOAD(program_protects_text))
        return;
    const struct module_table *table = modules_acquire();
    bool touches_text = is_text(table, start) || is_text(table, start + size / 2) ||
                        is_text(table, start + size - 1);
    modules_release();
    if (!touches_text)
        return;
    if (EXCHANGE(program_protects_text, true))
        return;
    for (uint64_t waited_ns = 0; LOAD(agent.session->patching) && waited_ns < PATCHER_TIMEOUT_NS;
         waited_ns += NS_PER_MS)
        sys_futex_wait(&agent.session->patching, 1, NS_PER_MS);
}

bool protection_is_in_use(void)
{
    return LOAD(program_protects_text);
}

#define PROTECTION_HOOK(function)                                             \
    HOOK(long, function, WORDS, IN_LIBC)                                      \
    {                                                                         \
        protection_will_change((uint64_t)a, (uint64_t)b);                     \
        return ((word_function *)hook_##function.original)(a, b, c, d, e, f); \
    }
PROTECTION_HOOK(mprotect)
PROTECTION_HOOK(pkey_mprotect)
