// Turns the annotations of that API into kymo's.
#pragma once
#include "kymo/user.h"
#include "omnitrace/categories.h"

#define MOST_ANNOTATIONS 32

// `to` has room for MOST_ANNOTATIONS, of which `count` are taken. Gives how many are taken
// afterwards.
static inline size_t annotations_add(struct kymo_annotation *to, size_t count,
                                     const omnitrace_annotation_t *from, size_t from_count)
{
#define NUMBER(tag, type, make)                         \
    case OMNITRACE_VALUE_##tag:                         \
        to[count++] = make(name, *(const type *)value); \
        break;
    for (size_t i = 0; from && i < from_count && count < MOST_ANNOTATIONS; i++) {
        const char *name = from[i].name;
        const void *value = from[i].value;
        switch (name && value ? from[i].type : OMNITRACE_VALUE_NONE) {
            // clang-format off
        NUMBER(SIZE_T, size_t, kymo_uint) NUMBER(UINT64, uint64_t, kymo_uint) NUMBER(UINT32, uint32_t, kymo_uint)
        NUMBER(UINT16, uint16_t, kymo_uint) NUMBER(INT64, int64_t, kymo_int) NUMBER(INT32, int32_t, kymo_int)
        NUMBER(INT16, int16_t, kymo_int) NUMBER(FLOAT64, double, kymo_double) NUMBER(FLOAT32, float, kymo_double)
                // clang-format on
                case OMNITRACE_VALUE_CSTR : to[count++] = kymo_string(name, value);
            break;
        case OMNITRACE_VALUE_VOID_P:
            to[count++] = kymo_pointer(name, value);
            break;
        default:
            break;
        }
    }
    return count;
}
