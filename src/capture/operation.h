// Work that a device has done. It is reported late, so it carries its own times.
#pragma once
#include "capture/catalog.h"
#include "capture/event.h"

struct operation {
    uint64_t kind; // enum operation_kind
    uint64_t id;   // as in the ARGUMENT_SUBMITS of its launch; 0 if that is not known
    uint64_t start_ns, duration_ns, delay_ns;
    uint64_t launcher; // a thread's track, or 0
    struct bytes arguments;
};

// Its arguments are to follow. The start is coded as its distance from the report.
static inline void operation_write(struct buffer *out, const struct operation *operation,
                                   uint64_t reported_ns)
{
    const uint64_t fields[] = {operation->kind,
                               operation->id,
                               zigzag_encode((int64_t)(reported_ns - operation->start_ns)),
                               operation->duration_ns,
                               operation->delay_ns,
                               operation->launcher};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_varint(out, fields[i]);
}

static inline struct operation operation_read(const struct event *event)
{
    struct cursor in = cursor_over(event->arguments);
    struct operation operation = {.kind = cursor_varint(&in) % OPERATION_KINDS};
    operation.id = cursor_varint(&in);
    operation.start_ns = event->ns - (uint64_t)zigzag_decode(cursor_varint(&in));
    operation.duration_ns = cursor_varint(&in) % (UINT64_C(1) << 60);
    operation.delay_ns = cursor_varint(&in);
    operation.launcher = cursor_varint(&in);
    operation.arguments = cursor_bytes(&in, cursor_left(&in));
    return operation;
}

struct operation_details {
    uint32_t stack; // that launched it, or 0
    uint32_t flags; // enum operation_flags
    uint64_t bytes;
};

static inline struct operation_details operation_details(const struct catalog *catalog,
                                                         const struct operation *operation)
{
    struct operation_details details = {0};
    struct argument argument;
    for (struct cursor in = cursor_over(operation->arguments); argument_read(&in, &argument);) {
        const char *key = argument.type == ARGUMENT_KEY ? catalog_text(catalog, argument.name) : "";
        if (argument.type == ARGUMENT_AMOUNT)
            details.bytes += argument.value;
        else if (text_equal(key, ARG_SITE) && argument.value < stack_count(catalog))
            details.stack = (uint32_t)argument.value;
        else if (text_equal(key, ARG_FLAGS))
            details.flags = (uint8_t)argument.value;
    }
    return details;
}
