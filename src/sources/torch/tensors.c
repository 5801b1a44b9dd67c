#include "sources/torch/tensors.h"

#include "agent/state.h"
#include "sources/torch/libtorch.h"

#define HAS_STORAGE _ZNK3c1010TensorImpl11has_storageEv
#define ELEMENT_COUNT _ZNK3c1010TensorImpl12numel_customEv

// c10::TensorImpl in the versions before 2.2, which have no C interface that gives the type.
struct tensor_body {
    char before[168];
    int64_t elements;
    uint16_t type;
};

struct tensor {
    const struct tensor_body *body;
};

struct vector {
    const void *begin, *end, *room_end;
};

typedef bool flag_function(const struct tensor_body *body);
typedef int64_t count_function(const struct tensor_body *body);
typedef int32_t type_function(const struct tensor *tensor, int32_t *type);

LOCATE(HAS_STORAGE, IN_C10);
LOCATE(ELEMENT_COUNT, IN_C10);
LOCATE(aoti_torch_get_dtype, IN_TORCH);

PROCESS_FIELD(bool, has_noted_size);

// By c10::ScalarType, whose numbers are in saved models and so never change. 0 if it is not known.
static unsigned element_bytes(const struct tensor *tensor, int64_t elements)
{
    static const uint8_t bytes[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2,
                                    1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1,  2, 4, 8, 1, 1,
                                    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1, 1, 1, 4};
    int32_t type = -1;
    if (LOCATED(void, aoti_torch_get_dtype))
        LOCATED(type_function, aoti_torch_get_dtype)(tensor, &type);
    else if (tensor->body->elements == elements)
        type = tensor->body->type;
    return (uint32_t)type < COUNT_OF(bytes) ? bytes[type] : 0;
}

static uint64_t tensor_bytes(const struct tensor *tensor)
{
    if (LOCATED(void, HAS_STORAGE) && LOCATED(void, ELEMENT_COUNT) &&
        LOCATED(flag_function, HAS_STORAGE)(tensor->body)) {
        int64_t elements = LOCATED(count_function, ELEMENT_COUNT)(tensor->body);
        unsigned each = element_bytes(tensor, elements);
        if (each)
            return (uint64_t)elements * each;
    }
    if (!EXCHANGE(*has_noted_size(), true))
        session_note("the bytes of torch.distributed leave out %s",
                     "sparse tensors, and others whose size kymo cannot tell");
    return 0;
}

uint64_t tensors_bytes(enum tensors_form form, long argument)
{
    const struct vector *vector = (const void *)argument;
    uint64_t bytes = form == TENSORS_ONE ? tensor_bytes((const void *)argument) : 0;
    if (form == TENSORS_LIST)
        for (const struct tensor *tensor = vector->begin; tensor != vector->end; tensor++)
            bytes += tensor_bytes(tensor);
    if (form == TENSORS_LISTS)
        for (const struct vector *list = vector->begin; list != vector->end; list++)
            bytes += tensors_bytes(TENSORS_LIST, (long)list);
    return bytes;
}
