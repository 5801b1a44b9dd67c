// Growable arrays. A zeroed one is empty. Growing moves the items.
#pragma once
#include "base/alloc.h"

#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

static inline void *vec_grown(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    if (LIKELY(needed <= *capacity && items))
        return items;
    *capacity = MAX(MAX(needed, 2 * *capacity), 4);
    return alloc_resize(items, *capacity, item_bytes);
}

#define VEC_ITEM_BYTES(vec) sizeof(__typeof__(*(vec).items))
#define VEC_RESERVE(vec, needed) \
    ((vec).items = vec_grown((vec).items, &(vec).capacity, needed, VEC_ITEM_BYTES(vec)))

// Takes a value, or an initializer in braces.
#define VEC_PUSH(vec, ...)                              \
    do {                                                \
        __typeof__(*(vec).items) pushed_ = __VA_ARGS__; \
        VEC_RESERVE(vec, (vec).count + 1);              \
        (vec).items[(vec).count++] = pushed_;           \
    } while (0)

// Makes `index` valid, adding zeroed items, and gives a pointer to that item.
#define VEC_REACH(vec, index)                                           \
    ({                                                                  \
        size_t reached_ = (index);                                      \
        if (UNLIKELY(reached_ >= (vec).count)) {                        \
            VEC_RESERVE(vec, reached_ + 1);                             \
            memset((vec).items + (vec).count, 0,                        \
                   (reached_ + 1 - (vec).count) * VEC_ITEM_BYTES(vec)); \
            (vec).count = reached_ + 1;                                 \
        }                                                               \
        &(vec).items[reached_];                                         \
    })

// Appends a zeroed item, and gives a pointer to it.
#define VEC_ADD(vec) VEC_REACH(vec, (vec).count)
#define VEC_LAST(vec) ((vec).items[(vec).count - 1])
#define VEC_FREE(vec) (free((vec).items), (vec).items = NULL, (vec).count = (vec).capacity = 0)
#define VEC_SORT(vec, compare) \
    ((vec).count ? qsort((vec).items, (vec).count, VEC_ITEM_BYTES(vec), compare) : (void)0)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define VEC_EACH(item, vec)                                                                      \
    for (__typeof__(*(vec).items) *item = (vec).items; item && item < (vec).items + (vec).count; \
         item++)
// NOLINTEND(bugprone-macro-parentheses)

// In a vector sorted by `field`, the number of items whose field is at most `key`.
#define VEC_RANK(vec, field, key)                    \
    ({                                               \
        size_t low_ = 0, high_ = (vec).count;        \
        while (low_ < high_) {                       \
            size_t middle_ = (low_ + high_) / 2;     \
            if ((vec).items[middle_].field <= (key)) \
                low_ = middle_ + 1;                  \
            else                                     \
                high_ = middle_;                     \
        }                                            \
        low_;                                        \
    })

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

typedef VEC(uint32_t) id_vec;
typedef VEC(uint64_t) number_vec;
typedef VEC(char *) text_vec;

static inline int number_order(const void *a, const void *b)
{
    return ORDER_OF(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline void id_vec_reverse(id_vec *ids)
{
    for (size_t i = 0; i < ids->count / 2; i++) {
        uint32_t id = ids->items[i];
        ids->items[i] = ids->items[ids->count - 1 - i];
        ids->items[ids->count - 1 - i] = id;
    }
}

static inline void text_vec_free(text_vec *texts)
{
    VEC_EACH (text, *texts)
        free(*text);
    VEC_FREE(*texts);
}
