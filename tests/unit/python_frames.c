// The reader of Python's frames, on memory that is junk.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "unwind/python/frames.h"

#define BASE UINT64_C(0x10000)
#define CAPACITY 2048
// Far fewer than a walk to the full depth would take.
#define MOST_VIEWS 500

static uint64_t words[64];
static unsigned views;

static const void *view(UNUSED struct python_memory *memory, uint64_t address, size_t size)
{
    views++;
    return address >= BASE && address + size <= BASE + sizeof words
               ? (const char *)words + (address - BASE)
               : NULL;
}

static uint64_t name_any(UNUSED struct python_walk *walk, UNUSED const struct python_frame *frame)
{
    return named_frame(1, 1);
}

static uint64_t name_none(UNUSED struct python_walk *walk, UNUSED const struct python_frame *frame)
{
    return PYTHON_NO_FRAME;
}

// Each word points at one of the first few, so all links lead in circles.
static void circles_end_soon(UNUSED void **state)
{
    static struct inserted_frame inserted[CAPACITY];
    for (unsigned minor = PYTHON_OLDEST_MINOR; minor <= PYTHON_NEWEST_MINOR; minor++) {
        struct python_layout layout = {
            .minor = minor,
            .thread = {.frame = minor == 11 || minor == 12 ? 0 : 8,
                       .cframe = minor >= 10 && minor <= 12 ? 16 : 0},
            .cframe = {.frame = 8, .previous = 16},
            .frame = {.previous = 24, .boundary = minor >= 11 ? 39 : 0, .size = 40}};
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = BASE + i % 5 * sizeof *words;
        for (int is_named = 0; is_named < 2; is_named++) {
            struct python_walk walk = {.layout = &layout,
                                       .memory = &(struct python_memory){.view = view},
                                       .name = is_named ? name_any : name_none};
            struct mixed_stack stack = {.inserted = inserted, .capacity = CAPACITY};
            views = 0;
            assert_false(python_insert_frames(&walk, BASE, NULL, &stack));
            assert_in_range(views, 1, MOST_VIEWS);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(circles_end_soon)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
