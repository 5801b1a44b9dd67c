#include "bare/cpu_x86_64.h"
#include "binary/trampoline.h"

#include "binary/undoing.h"

enum {
    OPCODE_PUSH_CONSTANT = 0x68,
    OPCODE_NOP = 0x90,
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_INDIRECT = 0xff, // call, jump or push, as the middle bits of the next byte say
    OPERATION_MASK = 0x38,
    OPERATION_PUSH = 0x30,
    PREFIX_IGNORED_BY_CALL = 0x67,
    WORD_BYTES = 8,
};

// Offsets in the code.
struct labels {
    uint32_t outer, inner, stub;
};

// A distance to a label that may not be known yet.
struct reference {
    uint32_t offset;
    const uint32_t *label;
};

struct writing {
    struct plan_draft *draft;
    const struct layout *layout;
    const struct wishes *wishes;
    id_vec *order;
    struct labels *labels;
    VEC(struct reference) references;
};

#define EMIT(writing, ...)                                             \
    do {                                                               \
        const uint8_t bytes_[] = {__VA_ARGS__};                        \
        buffer_append(&(writing)->draft->code, bytes_, sizeof bytes_); \
    } while (0)

static uint32_t here(const struct writing *writing)
{
    return (uint32_t)writing->draft->code.count;
}

static const struct step *step_at(const struct writing *writing, uint32_t index)
{
    return &writing->layout->body->steps.items[index];
}

static bool is_moved(const struct writing *writing, uint32_t index)
{
    return writing->layout->steps.items[index].moved;
}

static void mark_place(struct writing *writing, uint64_t address, unsigned stack_bytes,
                       bool in_probe)
{
    struct plan_draft *draft = writing->draft;
    if (draft->places.count && VEC_LAST(draft->places).code_offset == here(writing))
        draft->places.count--;
    VEC_PUSH(draft->places, {here(writing), (uint16_t)stack_bytes, in_probe, 0, address});
}

// `trailing` bytes of the instruction follow the distance.
static void emit_module_distance(struct writing *writing, uint64_t address, unsigned trailing)
{
    VEC_PUSH(writing->draft->fixups, here(writing));
    buffer_fixed(&writing->draft->code, address - (here(writing) + 4 + trailing), 4);
}

static void emit_label_distance(struct writing *writing, const uint32_t *label)
{
    VEC_PUSH(writing->references, {here(writing), label});
    buffer_fixed(&writing->draft->code, 0, 4);
}

static void emit_target_distance(struct writing *writing, const struct step *branch)
{
    if (layout_goes_to_copy(writing->layout, branch->target))
        emit_label_distance(writing, &writing->labels[branch->target].inner);
    else
        emit_module_distance(writing, branch->code.target, 0);
}

// Copies an instruction from byte `first` on.
static void emit_copy(struct writing *writing, const struct step *step, unsigned first)
{
    const struct instruction *code = &step->code;
    unsigned plain_end = code->distance_bytes ? code->distance_offset : code->length;
    buffer_append(&writing->draft->code, step->bytes + first, plain_end - first);
    if (code->distance_bytes) {
        emit_module_distance(writing, code->target, code->length - plain_end - 4);
        buffer_append(&writing->draft->code, step->bytes + plain_end + 4,
                      code->length - plain_end - 4);
    }
}

// Pushes where an indirect jump will go, although the stack pointer has stepped over the red zone.
static void emit_push_of_target(struct writing *writing, const struct step *jump)
{
    const uint8_t *operand = jump->bytes + jump->code.operand_offset;
    uint8_t rex = 0;
    for (const uint8_t *prefix = jump->bytes; prefix + 1 < operand; prefix++) {
        rex = (*prefix & 0xf0) == 0x40 ? *prefix : 0;
        if (rex || *prefix == 0x64 || *prefix == 0x65 ||
            *prefix == 0x67) // FS, GS and the address size
            EMIT(writing, *prefix);
    }
    unsigned mode = *operand >> 6;
    bool on_stack = mode != 3 && (*operand & 7) == 4 && (operand[1] & 7) == 4 && !(rex & 1);
    if (on_stack) {
        struct cursor in = cursor_over((struct bytes){operand + 2, mode == 2 ? 4 : mode});
        int64_t offset =
            mode ? sign_extend(cursor_fixed(&in, mode == 2 ? 4 : 1), mode == 2 ? 32 : 8) : 0;
        EMIT(writing, OPCODE_INDIRECT, 0x84 | OPERATION_PUSH, operand[1]);
        buffer_fixed(&writing->draft->code, (uint64_t)(offset + CPU_RED_ZONE_BYTES), 4);
    } else {
        EMIT(writing, OPCODE_INDIRECT, (uint8_t)((*operand & ~OPERATION_MASK) | OPERATION_PUSH));
        emit_copy(writing, jump, jump->code.operand_offset + 1u);
    }
}

// The stack walks of samples go on from `address`, with `stack_bytes` more on the stack than there.
static void emit_probe(struct writing *writing, const struct wish *wish, uint64_t address,
                       unsigned stack_bytes)
{
    struct plan_draft *draft = writing->draft;
    enum plan_slot slot = wish->role == PROBE_JUMP    ? PLAN_SLOT_JUMP
                          : wish->role == PROBE_COUNT ? PLAN_SLOT_COUNT
                                                      : PLAN_SLOT_EVENT;
    mark_place(writing, address, stack_bytes, true);
    if (here(writing) % 2) // the switch is changed with one store
        EMIT(writing, OPCODE_NOP);
    uint32_t start = here(writing);
    unsigned pushed = CPU_RED_ZONE_BYTES;
    EMIT(writing, OPCODE_SHORT_JUMP, 0, 0x48, 0x8d, 0x64, 0x24, 0x80); // lea -128(%rsp), %rsp
    mark_place(writing, address, stack_bytes + pushed, true);
    if (slot == PLAN_SLOT_JUMP) {
        emit_push_of_target(writing, step_at(writing, wish->step));
        mark_place(writing, address, stack_bytes + (pushed += WORD_BYTES), true);
    }
    uint32_t tag_offset = here(writing) + 1;
    EMIT(writing, OPCODE_PUSH_CONSTANT, 0, 0, 0, 0);
    mark_place(writing, address, stack_bytes + (pushed += WORD_BYTES), true);
    EMIT(writing, OPCODE_INDIRECT, 0x15); // call *slot(%rip)
    VEC_PUSH(draft->slot_fixups, here(writing));
    buffer_fixed(&draft->code, (uint64_t)slot * WORD_BYTES - (here(writing) + 4), 4);
    EMIT(writing, 0x48, 0x8d, 0xa4, 0x24, (uint8_t)pushed, 0, 0, 0); // lea pushed(%rsp), %rsp
    mark_place(writing, address, stack_bytes, false);

    uint8_t size = (uint8_t)(here(writing) - start);
    draft->code.items[start + 1] = (uint8_t)(size - SHORT_JUMP_BYTES);
    VEC_PUSH(draft->probes, {start, size, (uint8_t)(tag_offset - start)});
    VEC_PUSH(*writing->order, (uint32_t)(wish - writing->wishes->probes.items));
}

// The wishes for one step and spot lie between the result and `*end`.
static const struct wish *wishes_at(const struct writing *writing, uint32_t index,
                                    enum probe_spot spot, const struct wish **end)
{
    const struct wish *first = writing->wishes->probes.items;
    *end = first;
    if (!first)
        return NULL;
    *end += VEC_RANK(writing->wishes->probes, step, index);
    while (*end > first && (*end)[-1].step == index && (*end)[-1].spot > spot)
        --*end;
    const struct wish *start = *end;
    while (start > first && start[-1].step == index && start[-1].spot == spot)
        start--;
    return start;
}

static bool has_probes(const struct writing *writing, uint32_t index, enum probe_spot spot)
{
    const struct wish *end, *first = wishes_at(writing, index, spot, &end);
    return first != end;
}

static void emit_probes(struct writing *writing, uint32_t index, enum probe_spot spot)
{
    const struct instruction *code = &step_at(writing, index)->code;
    const struct wish *end;
    for (const struct wish *wish = wishes_at(writing, index, spot, &end); wish != end; wish++)
        emit_probe(writing, wish, spot == SPOT_AFTER ? instruction_end(code) : code->address,
                   instruction_is_call(code) ? WORD_BYTES : 0);
}

static void emit_hook(struct writing *writing, uint32_t slot_offset)
{
    EMIT(writing, OPCODE_INDIRECT, 0x25); // jmp *slot(%rip)
    buffer_fixed(&writing->draft->code, (uint64_t)slot_offset - (here(writing) + 4), 4);
    const struct body *body = writing->layout->body;
    VEC_PUSH(writing->draft->hooks,
             {body->steps.items[body->entry].code.address, slot_offset, here(writing)});
    EMIT(writing, 0xf3, 0x0f, 0x1e, 0xfa); // endbr64
}

static void emit_moved(struct writing *writing, uint32_t index, uint32_t hook_slot)
{
    const struct step *step = step_at(writing, index);
    writing->labels[index].outer = here(writing);
    mark_place(writing, step->code.address, 0, false);
    if (writing->wishes->hooked && index == writing->wishes->entry)
        emit_hook(writing, hook_slot);
    emit_probes(writing, index, SPOT_OUTER);
    writing->labels[index].inner = here(writing);
    emit_probes(writing, index, SPOT_BEFORE);
    mark_place(writing, step->code.address, 0, false);
    size_t place = writing->draft->places.count - 1;

    if (step->code.flow == FLOW_JUMP) {
        emit_probes(writing, index, SPOT_TAKEN);
        EMIT(writing, OPCODE_JUMP);
        emit_target_distance(writing, step);
    } else if (step->code.flow == FLOW_BRANCH) {
        EMIT(writing, 0x0f, (uint8_t)(0x80 | step->code.condition));
        if (has_probes(writing, index, SPOT_TAKEN))
            emit_label_distance(writing, &writing->labels[index].stub);
        else
            emit_target_distance(writing, step);
    } else {
        emit_copy(writing, step, 0);
    }
    writing->draft->places.items[place].is_only_copy = !layout_is_door(writing->layout, index);
    if (!instruction_goes_on(&step->code))
        return;
    emit_probes(writing, index, SPOT_AFTER);
    if (!layout_goes_to_copy(writing->layout, body_adjacent(writing->layout->body, index))) {
        mark_place(writing, instruction_end(&step->code), 0, false);
        EMIT(writing, OPCODE_JUMP);
        emit_module_distance(writing, instruction_end(&step->code), 0);
    }
}

static bool needs_stub(const struct writing *writing, uint32_t index)
{
    if (!is_moved(writing, index))
        return writing->layout->steps.items[index].has_stub;
    return step_at(writing, index)->code.flow == FLOW_BRANCH &&
           has_probes(writing, index, SPOT_TAKEN);
}

static void emit_stub(struct writing *writing, uint32_t index)
{
    const struct step *step = step_at(writing, index);
    writing->labels[index].stub = here(writing);
    emit_probes(writing, index, instruction_is_call(&step->code) ? SPOT_BEFORE : SPOT_TAKEN);
    if (step->code.flow == FLOW_INDIRECT_CALL)
        EMIT(writing, OPCODE_INDIRECT, 0x25);
    else
        EMIT(writing, OPCODE_JUMP);
    emit_target_distance(writing, step);
}

static struct plan_site *add_site(struct writing *writing, uint64_t address, unsigned size)
{
    struct plan_site *site = VEC_ADD(writing->draft->sites);
    site->address = address;
    site->size = (uint8_t)size;
    memcpy(site->before, elf_bytes_at(writing->layout->body->survey->map->image, address).data,
           size);
    return site;
}

static void add_site_to(struct writing *writing, uint64_t address, struct bytes opcode,
                        uint32_t code_offset)
{
    struct plan_site *site = add_site(writing, address, (unsigned)opcode.size + 4);
    if (opcode.size)
        memcpy(site->after, opcode.data, opcode.size);
    fixed_write(site->after + opcode.size, code_offset - (address + site->size), 4);
    site->ends_in_distance = true;
}

static const struct bytes long_jump = {(const uint8_t[]){OPCODE_JUMP}, 1};
static const struct bytes padded_call = {(const uint8_t[]){PREFIX_IGNORED_BY_CALL, OPCODE_CALL}, 2};

static void add_way_in(struct writing *writing, uint32_t index)
{
    const struct step *step = step_at(writing, index);
    const struct placement *placement = &writing->layout->steps.items[index];
    const struct labels *labels = &writing->labels[index];
    uint64_t address = step->code.address;
    if (layout_redirects(writing->layout, index)) {
        uint32_t destination =
            placement->has_stub ? labels->stub : writing->labels[step->target].inner;
        if (step->code.flow == FLOW_INDIRECT_CALL)
            add_site_to(writing, address, padded_call, destination);
        else
            add_site_to(writing, address + step->code.distance_offset, (struct bytes){0},
                        destination);
    } else if (placement->is_narrow) {
        struct plan_site *site = add_site(writing, address, SHORT_JUMP_BYTES);
        site->after[0] = OPCODE_SHORT_JUMP;
        site->after[1] = (uint8_t)(placement->hole - address - SHORT_JUMP_BYTES);
    } else {
        add_site_to(writing, address, long_jump, labels->outer);
    }
}

void trampoline_write(struct plan_draft *draft, const struct layout *layout,
                      const struct wishes *wishes, id_vec *order)
{
    uint32_t count = (uint32_t)layout->steps.count;
    struct writing writing = {draft, layout, wishes, order, NEW_ARRAY(struct labels, count)};
    struct plan_unit unit = {.first_probe = (uint32_t)draft->probes.count,
                             .first_site = (uint32_t)draft->sites.count};
    order->count = 0;
    buffer_align(&draft->code, 16);
    uint32_t hook_slot = here(&writing);
    if (wishes->hooked)
        buffer_fixed(&draft->code, 0, WORD_BYTES);

    for (uint32_t i = 0; i < count; i++)
        if (is_moved(&writing, i))
            emit_moved(&writing, i, hook_slot);
    for (uint32_t i = 0; i < count; i++)
        if (needs_stub(&writing, i))
            emit_stub(&writing, i);
    VEC_EACH (reference, writing.references)
        fixed_write(draft->code.items + reference->offset,
                    *reference->label - (reference->offset + 4), 4);

    id_vec ways_in = {0};
    uint32_t undoable = undoing_order(layout, &ways_in);
    VEC_EACH (index, ways_in)
        add_way_in(&writing, *index);
    VEC_FREE(ways_in);
    unit.probe_count = (uint32_t)draft->probes.count - unit.first_probe;
    unit.restorable_sites = wishes->hooked ? 0 : undoable;
    for (uint32_t i = 0; i < count; i++)
        if (layout->steps.items[i].is_narrow && layout_is_door(layout, i))
            add_site_to(&writing, layout->steps.items[i].hole, long_jump, writing.labels[i].outer);
    VEC_PUSH(draft->units, unit);
    free(writing.labels);
    VEC_FREE(writing.references);
}
