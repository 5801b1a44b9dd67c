#include "capture/snapshot/stack_copy.h"

#include "capture/reader.h"

static uint32_t known_copy(const struct stack_copier *copier, enum item_kind kind, uint64_t id)
{
    return (uint32_t)map_get(&copier->copies, key_pair(kind, id));
}

static uint32_t add_copy(struct stack_copier *copier, enum item_kind kind, uint64_t id,
                         const void *item)
{
    uint32_t copy = catalog_add(copier->to, kind, item);
    map_put(&copier->copies, key_pair(kind, id), copy);
    return copy;
}

static uint32_t copy_string(struct stack_copier *copier, uint64_t id)
{
    return catalog_string(copier->to, catalog_text(copier->from, id));
}

static uint32_t copy_module(struct stack_copier *copier, uint64_t id)
{
    const struct module_item *module = module_at(copier->from, id);
    uint32_t copy = known_copy(copier, ITEM_MODULE, id);
    return copy || !id ? copy
                       : add_copy(copier, ITEM_MODULE, id,
                                  &(struct module_item){.path = copy_string(copier, module->path),
                                                        .name = copy_string(copier, module->name)});
}

static uint32_t copy_function(struct stack_copier *copier, uint64_t id)
{
    const struct function_item *function = function_at(copier->from, id);
    uint32_t copy = known_copy(copier, ITEM_FUNCTION, id);
    return copy || !id
               ? copy
               : add_copy(copier, ITEM_FUNCTION, id,
                          &(struct function_item){.name = copy_string(copier, function->name),
                                                  .module = copy_module(copier, function->module),
                                                  .kind = function->kind,
                                                  .file = copy_string(copier, function->file),
                                                  .line = function->line,
                                                  .source = copy_string(copier, function->source)});
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as functions are inlined
static uint32_t copy_frame(struct stack_copier *copier, uint64_t id)
{
    const struct frame_item *frame = frame_at(copier->from, id);
    uint32_t copy = known_copy(copier, ITEM_FRAME, id);
    return copy || !id ? copy
                       : add_copy(copier, ITEM_FRAME, id,
                                  &(struct frame_item){
                                      .inlined_into = copy_frame(copier, frame->inlined_into),
                                      .function = copy_function(copier, frame->function),
                                      .file = copy_string(copier, frame->file),
                                      .line = frame->line});
}

static uint32_t copy_location(struct stack_copier *copier, uint64_t id)
{
    uint32_t copy = known_copy(copier, ITEM_LOCATION, id);
    if (copy)
        return copy;
    struct location_item location = *location_at(copier->from, id);
    location.module = copy_module(copier, location.module);
    location.frame = copy_frame(copier, location.frame);
    if (!location.frame)
        location.frame = unnamed_frame_add(copier->to, location);
    return add_copy(copier, ITEM_LOCATION, id, &location);
}

uint32_t stack_copy(struct stack_copier *copier, uint64_t stack)
{
    id_vec missing = {0};
    for (; stack && !known_copy(copier, ITEM_STACK, stack);
         stack = stack_at(copier->from, stack)->caller)
        VEC_PUSH(missing, (uint32_t)stack);
    uint32_t copy = known_copy(copier, ITEM_STACK, stack);
    id_vec_reverse(&missing);
    VEC_EACH (id, missing)
        copy = add_copy(copier, ITEM_STACK, *id,
                        &(struct stack_item){.caller = copy,
                                             .location = copy_location(
                                                 copier, stack_at(copier->from, *id)->location)});
    VEC_FREE(missing);
    return copy;
}

void stack_copier_free(struct stack_copier *copier)
{
    map_free(&copier->copies);
}
