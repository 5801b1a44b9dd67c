// Reads names of calls, and prints for each where in its arguments kymo looks for the stream, the
// event and the bytes: an offset, or -1. An argument says that pointers are followed by copies.
#include <stdio.h>

#include "sources/gpu/tool/signatures.h"

#define WORDS 64
#define TARGET_WORDS 8

// Each argument points to a target of its own, so its value tells its place.
static uint64_t targets[WORDS][TARGET_WORDS], arguments[WORDS];

static long offset_of(uint64_t value)
{
    for (size_t i = 0; i < WORDS; i++)
        if (value == arguments[i])
            return (long)(i * sizeof *arguments);
    return -1;
}

int main(int count, UNUSED char **words)
{
    for (size_t i = 0; i < WORDS; i++) {
        arguments[i] = (uintptr_t)targets[i];
        for (size_t j = 0; j < TARGET_WORDS; j++)
            targets[i][j] = arguments[i];
    }
    for (char name[128]; scanf("%127s", name) == 1;) {
        const struct signature *signature = signature_of(name, &(bool){false});
        struct call_values values = signature_read(signature, (const char *)arguments, count > 1,
                                                   &(struct few_arguments){0});
        if (signature->effects && values.is_complete)
            printf("%s %ld %ld %ld\n", name, offset_of(values.stream), offset_of(values.event),
                   offset_of(values.bytes));
    }
    return 0;
}
