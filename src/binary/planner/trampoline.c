#include "binary/planner/trampoline.h"

#include "arch/binary/encode.h"
#include "arch/frames.h"
#include "binary/planner/unpatch_order.h"

// Where the code for one instruction begins, as offsets in the plan's code.
struct labels {
    uint32_t outer; // for control that comes from outside the function
    uint32_t inner; // for the function's own branches: past hooks and entry probes
    uint32_t stub;  // the probes of a call or a taken branch
};

// A displacement to a label that may not be known yet.
struct reference {
    struct displacement displacement;
    const uint32_t *label;
};

struct writer {
    struct plan_builder *builder;
    struct buffer *code; // the builder's
    const struct layout *layout;
    const struct probe_requests *requests;
    id_vec *written_requests;
    struct labels *labels; // for each instruction
    VEC(struct reference) references;
};

static uint32_t here(const struct writer *writer)
{
    return (uint32_t)writer->code->count;
}

static const struct insn *insn_at(const struct writer *writer, uint32_t index)
{
    return &writer->layout->body->insns.items[index];
}

static bool is_moved(const struct writer *writer, uint32_t index)
{
    return writer->layout->insns.items[index].moved;
}

static void add_place(struct writer *writer, struct plan_place place)
{
    struct plan_builder *builder = writer->builder;
    if (builder->places.count && VEC_LAST(builder->places).code_offset == place.code_offset)
        builder->places.count--;
    VEC_PUSH(builder->places, place);
}

// The code from here on stands for the instruction at `address`.
static void mark_place(struct writer *writer, uint64_t address)
{
    add_place(writer, (struct plan_place){.code_offset = here(writer), .address = address});
}

static void aim(struct writer *writer, struct displacement displacement, uint64_t target)
{
    code_add_to_displacement(writer->code->items + displacement.field,
                             (int64_t)(target - displacement.origin));
}

static void aim_at_module(struct writer *writer, struct displacement displacement, uint64_t address)
{
    VEC_PUSH(writer->builder->fixups, displacement.field);
    aim(writer, displacement, address);
}

static void aim_at_label(struct writer *writer, struct displacement displacement,
                         const uint32_t *label)
{
    VEC_PUSH(writer->references, {.displacement = displacement, .label = label});
}

static void aim_at_target_of(struct writer *writer, struct displacement displacement,
                             const struct insn *branch)
{
    if (layout_goes_to_copy(writer->layout, branch->target))
        aim_at_label(writer, displacement, &writer->labels[branch->target].inner);
    else
        aim_at_module(writer, displacement, branch->code.target);
}

// The stack walks of samples go on from `address`, with `stack_bytes` more on the stack than there.
static void emit_probe(struct writer *writer, const struct probe_request *request, uint64_t address,
                       uint16_t stack_bytes)
{
    struct plan_builder *builder = writer->builder;
    enum plan_slot slot = request->role == PROBE_JUMP    ? PLAN_SLOT_JUMP
                          : request->role == PROBE_COUNT ? PLAN_SLOT_COUNT
                                                         : PLAN_SLOT_EVENT;
    const struct insn *insn = insn_at(writer, request->insn);
    const struct instruction *jump = slot == PLAN_SLOT_JUMP ? &insn->code : NULL;
    struct plan_place place = {.code_offset = here(writer),
                               .stack_bytes = stack_bytes,
                               .in_probe = true,
                               .address = address};
    add_place(writer, place);

    struct encoded_probe probe = encode_probe(writer->code, jump, insn->bytes);
    if (jump && jump->displacement_bytes)
        aim_at_module(writer, probe.operand, jump->target);
    VEC_PUSH(builder->slot_fixups, probe.routine.field);
    aim(writer, probe.routine, slot * sizeof(uint64_t));

    for (unsigned i = 0; i < probe.stack_change_count; i++) {
        place.code_offset = probe.stack_changes[i].offset;
        place.stack_bytes = (uint16_t)(stack_bytes + probe.stack_changes[i].stack_bytes);
        add_place(writer, place);
    }
    add_place(writer, (struct plan_place){.code_offset = here(writer),
                                          .stack_bytes = stack_bytes,
                                          .address = address});
    VEC_PUSH(builder->probes, {.switch_offset = probe.start,
                               .size = (uint8_t)(here(writer) - probe.start),
                               .tag_offset = (uint8_t)(probe.tag_field - probe.start)});
    VEC_PUSH(*writer->written_requests, (uint32_t)(request - writer->requests->probes.items));
}

// The requests for one instruction and position lie between the result and `*end`.
static const struct probe_request *requests_at(const struct writer *writer, uint32_t index,
                                               enum probe_position position,
                                               const struct probe_request **end)
{
    const struct probe_request *first = writer->requests->probes.items;
    *end = first;
    if (!first)
        return NULL;
    *end += VEC_RANK(writer->requests->probes, insn, index);
    while (*end > first && (*end)[-1].insn == index && (*end)[-1].position > position)
        --*end;
    const struct probe_request *start = *end;
    while (start > first && start[-1].insn == index && start[-1].position == position)
        start--;
    return start;
}

static bool has_probes(const struct writer *writer, uint32_t index, enum probe_position position)
{
    const struct probe_request *end, *first = requests_at(writer, index, position, &end);
    return first != end;
}

static void emit_probes(struct writer *writer, uint32_t index, enum probe_position position)
{
    const struct instruction *code = &insn_at(writer, index)->code;
    const struct probe_request *end;
    for (const struct probe_request *request = requests_at(writer, index, position, &end);
         request != end; request++)
        emit_probe(writer, request, position == AT_AFTER ? instruction_end(code) : code->address,
                   instruction_is_call(code) ? CALL_PUSHED_BYTES : 0);
}

static void emit_hook(struct writer *writer, uint32_t slot_offset)
{
    const struct body *body = writer->layout->body;
    aim(writer, encode_jump_through(writer->code), slot_offset);
    VEC_PUSH(writer->builder->hooks, {.address = body->insns.items[body->entry].code.address,
                                      .slot_offset = slot_offset,
                                      .original_offset = here(writer)});
    encode_target_marker(writer->code);
}

static void emit_relocated(struct writer *writer, uint32_t index)
{
    const struct insn *insn = insn_at(writer, index);
    if (insn->code.flow == FLOW_JUMP) {
        emit_probes(writer, index, AT_TAKEN);
        aim_at_target_of(writer, encode_jump(writer->code), insn);
    } else if (insn->code.flow == FLOW_BRANCH) {
        struct displacement taken = encode_branch(writer->code, &insn->code);
        if (has_probes(writer, index, AT_TAKEN))
            aim_at_label(writer, taken, &writer->labels[index].stub);
        else
            aim_at_target_of(writer, taken, insn);
    } else {
        struct displacement operand = encode_copy(writer->code, &insn->code, insn->bytes);
        if (insn->code.displacement_bytes)
            aim_at_module(writer, operand, insn->code.target);
    }
}

static void emit_moved(struct writer *writer, uint32_t index, uint32_t hook_slot)
{
    const struct instruction *code = &insn_at(writer, index)->code;
    writer->labels[index].outer = here(writer);
    mark_place(writer, code->address);
    if (writer->requests->hooked && index == writer->requests->entry)
        emit_hook(writer, hook_slot);
    emit_probes(writer, index, AT_OUTSIDE_ENTRY);
    writer->labels[index].inner = here(writer);
    emit_probes(writer, index, AT_BEFORE);
    mark_place(writer, code->address);
    size_t place = writer->builder->places.count - 1;
    emit_relocated(writer, index);
    writer->builder->places.items[place].is_only_copy =
        !layout_is_springboard(writer->layout, index);
    if (!instruction_goes_on(code))
        return;
    emit_probes(writer, index, AT_AFTER);
    if (!layout_goes_to_copy(writer->layout, body_adjacent(writer->layout->body, index))) {
        mark_place(writer, instruction_end(code));
        aim_at_module(writer, encode_jump(writer->code), instruction_end(code));
    }
}

static bool needs_stub(const struct writer *writer, uint32_t index)
{
    if (!is_moved(writer, index))
        return writer->layout->insns.items[index].has_stub;
    return insn_at(writer, index)->code.flow == FLOW_BRANCH && has_probes(writer, index, AT_TAKEN);
}

static void emit_stub(struct writer *writer, uint32_t index)
{
    const struct insn *insn = insn_at(writer, index);
    writer->labels[index].stub = here(writer);
    emit_probes(writer, index, instruction_is_call(&insn->code) ? AT_BEFORE : AT_TAKEN);
    bool is_indirect = insn->code.flow == FLOW_INDIRECT_CALL;
    aim_at_target_of(
        writer, is_indirect ? encode_jump_through(writer->code) : encode_jump(writer->code), insn);
}

static void add_site(struct writer *writer, struct encoded_site encoded)
{
    const struct elf_image *image = writer->layout->body->scan->map->image;
    struct plan_site *site = VEC_ADD(writer->builder->sites);
    site->address = encoded.address;
    site->size = encoded.size;
    site->ends_in_displacement = encoded.ends_in_displacement;
    memcpy(site->before, elf_bytes_at(image, encoded.address).data, encoded.size);
    memcpy(site->after, encoded.bytes, encoded.size);
}

// For a springboard, or a branch that is redirected.
static struct encoded_site patch_of(const struct writer *writer, uint32_t index)
{
    const struct insn *insn = insn_at(writer, index);
    const struct insn_layout *placed = &writer->layout->insns.items[index];
    const struct labels *labels = &writer->labels[index];
    if (layout_redirects(writer->layout, index))
        return encode_redirection(
            &insn->code, placed->has_stub ? labels->stub : writer->labels[insn->target].inner);
    return placed->has_short_jump ? encode_short_jump_at(insn->code.address, placed->island)
                                  : encode_long_jump_at(insn->code.address, labels->outer);
}

// Says how many of the first can be undone while the function runs.
static uint32_t add_sites(struct writer *writer)
{
    const struct layout *layout = writer->layout;
    id_vec patched = {0};
    uint32_t undoable = unpatch_order_find(layout, &patched);
    VEC_EACH (index, patched)
        add_site(writer, patch_of(writer, *index));
    VEC_FREE(patched);
    for (uint32_t i = 0; i < layout->insns.count; i++)
        if (layout->insns.items[i].has_short_jump && layout_is_springboard(layout, i))
            add_site(writer,
                     encode_long_jump_at(layout->insns.items[i].island, writer->labels[i].outer));
    return undoable;
}

void trampoline_write(struct plan_builder *builder, const struct layout *layout,
                      const struct probe_requests *requests, id_vec *written_requests)
{
    uint32_t count = (uint32_t)layout->insns.count;
    struct writer writer = {.builder = builder,
                            .code = &builder->code,
                            .layout = layout,
                            .requests = requests,
                            .written_requests = written_requests,
                            .labels = NEW_ARRAY(struct labels, count)};
    struct plan_unit unit = {.first_probe = (uint32_t)builder->probes.count,
                             .first_site = (uint32_t)builder->sites.count};
    written_requests->count = 0;
    buffer_align(&builder->code, TRAMPOLINE_ALIGNMENT);
    uint32_t hook_slot = here(&writer);
    if (requests->hooked)
        buffer_fixed(&builder->code, 0, sizeof(uint64_t));

    for (uint32_t i = 0; i < count; i++)
        if (is_moved(&writer, i))
            emit_moved(&writer, i, hook_slot);
    for (uint32_t i = 0; i < count; i++)
        if (needs_stub(&writer, i))
            emit_stub(&writer, i);
    VEC_EACH (reference, writer.references)
        aim(&writer, reference->displacement, *reference->label);

    uint32_t undoable = add_sites(&writer);
    unit.probe_count = (uint32_t)builder->probes.count - unit.first_probe;
    unit.restorable_sites = requests->hooked ? 0 : undoable;
    VEC_PUSH(builder->units, unit);
    free(writer.labels);
    VEC_FREE(writer.references);
}
