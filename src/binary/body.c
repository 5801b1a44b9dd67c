#include "binary/body.h"

#include "unwind/cfi.h"

#define MAX_PADDING_BYTES 64
// How far before an indirect jump its target is worked out.
#define JUMP_PREPARATION_STEPS 8

static const struct code_range *range_at(const struct body *body, uint32_t index)
{
    return &body->survey->map->ranges.items[index];
}

static struct step *add_step(struct body *body, struct bytes code, uint64_t address)
{
    struct step *step = VEC_ADD(body->steps);
    if (!instruction_decode(code, address, &step->code)) {
        body->steps.count--;
        return NULL;
    }
    step->bytes = code.data;
    step->target = step->first_branch = step->next_branch = NO_STEP;
    return step;
}

static void add_range(struct body *body, const struct code_range *range)
{
    const struct code_map *map = body->survey->map;
    struct fde fde;
    struct cfi_walk walk;
    bool has_rules = code_range_fde(map, range, &fde);
    if (has_rules)
        cfi_begin(&walk, &fde);
    const uint8_t *code = elf_bytes_at(map->image, range->start).data;
    struct step *step;
    for (uint64_t at = range->start;
         (step = add_step(body, (struct bytes){code + (at - range->start), range->end - at}, at));
         at += step->code.length) {
        if (!has_rules || !cfi_advance(&walk, at))
            continue;
        const struct rule *cfa = &walk.row.cfa;
        bool from_sp =
            cfa->kind == RULE_REGISTER && cfa->base == REGISTER_SP && cfa->offset >= FRAME_EMPTY;
        step->frame_bytes = from_sp ? (uint32_t)cfa->offset : FRAME_DYNAMIC;
    }
}

// Assembly may run through padding into the next function. After a last call, nothing does.
static bool stops_at_end(const struct instruction *last)
{
    return !instruction_goes_on(last) || instruction_is_call(last);
}

static void add_padding_after(struct body *body, uint32_t index)
{
    const struct survey *survey = body->survey;
    const struct code_range *range = range_at(body, index);
    uint64_t limit = MIN(range->end + MAX_PADDING_BYTES,
                         index + 1 < survey->map->ranges.count ? range[1].start : UINT64_MAX);
    for (uint64_t at = range->end;
         at < limit && elf_segment_around(survey->map->image, at) == survey->segment;) {
        struct bytes code = elf_bytes_at(survey->map->image, at);
        struct step *step =
            add_step(body, (struct bytes){code.data, MIN(code.size, limit - at)}, at);
        if (!step)
            return;
        if (!step->code.is_padding || bitmap_has(&survey->entered, at) ||
            bitmap_has(&survey->named, at)) {
            body->steps.count--;
            return;
        }
        step->is_spare = step->is_outside = true;
        at += step->code.length;
    }
}

static void add_padding_before(struct body *body)
{
    size_t count = body->steps.count;
    const struct code_range *neighbour = range_at(body, body->range - 1);
    if (neighbour->end == neighbour[1].start)
        return;
    add_range(body, neighbour);
    bool usable = body->steps.count > count &&
                  instruction_end(&VEC_LAST(body->steps).code) == neighbour->end &&
                  stops_at_end(&VEC_LAST(body->steps).code);
    body->steps.count = count;
    if (usable)
        add_padding_after(body, body->range - 1);
}

static int index_order(const void *a, const void *b)
{
    return ORDER_OF(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void add_parts(struct body *body, bool takes_padding_before)
{
    body->work.count = 0;
    for (uint32_t part = body->range; part != NO_RANGE; part = body->survey->facts[part].next_part)
        VEC_PUSH(body->work, part);
    VEC_SORT(body->work, index_order);
    VEC_EACH (part, body->work) {
        if (*part == body->range && *part && takes_padding_before &&
            body->survey->facts[*part - 1].owner != body->range)
            add_padding_before(body);
        add_range(body, range_at(body, *part));
        if (body->steps.count && stops_at_end(&VEC_LAST(body->steps).code))
            add_padding_after(body, *part);
    }
}

static uint32_t step_around(const struct body *body, uint64_t address)
{
    size_t rank = VEC_RANK(body->steps, code.address, address);
    return rank && address < instruction_end(&body->steps.items[rank - 1].code) ? (uint32_t)rank - 1
                                                                                : NO_STEP;
}

uint32_t body_step_at(const struct body *body, uint64_t address)
{
    uint32_t index = step_around(body, address);
    return index != NO_STEP && body->steps.items[index].code.address == address ? index : NO_STEP;
}

bool body_holds(const struct body *body, uint64_t address)
{
    uint32_t index = step_around(body, address);
    return index != NO_STEP && !body->steps.items[index].is_outside;
}

static void link_branches(struct body *body)
{
    for (uint32_t i = 0; i < body->steps.count; i++) {
        struct step *step = &body->steps.items[i];
        uint32_t index =
            instruction_is_branch(&step->code) ? step_around(body, step->code.target) : NO_STEP;
        if (index == NO_STEP)
            continue;
        struct step *target = &body->steps.items[index];
        if (target->code.address != step->code.target || target->is_outside) {
            // As in skipping a lock prefix.
            target->fixed = target->pinned = true;
            target->is_spare = false;
            continue;
        }
        step->target = index;
        step->next_branch = target->first_branch;
        target->first_branch = i;
    }
}

// The last step before `index`, at most `reach` away, that sets the register; or NULL.
static const struct step *last_setter(const struct body *body, const struct step *from,
                                      uint8_t number, size_t reach)
{
    for (const struct step *step = from;
         number != NO_REGISTER && reach-- && step-- > body->steps.items;)
        if (step->code.result_register == number && step->code.effect != EFFECT_OTHER)
            return step;
    return NULL;
}

static bool has_table(const struct body *body, uint64_t table)
{
    for (uint32_t part = body->range; part != NO_RANGE; part = body->survey->facts[part].next_part)
        VEC_EACH (edge, body->survey->facts[part].edges)
            if (edge->table && (!table || edge->table == table) && body_holds(body, edge->target))
                return true;
    return false;
}

// Which table belongs to which jump only shapes loops and spares probes; no patch relies on it.
static uint64_t table_behind(const struct body *body, const struct step *sum)
{
    for (const struct step *step = sum;
         step > body->steps.items && step + JUMP_PREPARATION_STEPS > sum;) {
        step--;
        const struct step *address =
            step->code.effect == EFFECT_TABLE_ENTRY
                ? last_setter(body, step, step->code.base_register, SIZE_MAX)
                : step;
        if (address && address->code.effect == EFFECT_ADDRESS &&
            has_table(body, address->code.target))
            return address->code.target;
    }
    return 0;
}

// False if a jump's target is computed in a way that the survey did not understand.
static bool explain_indirect_jumps(struct body *body)
{
    bool explained = true;
    VEC_EACH (step, body->steps) {
        if (step->code.flow != FLOW_INDIRECT_JUMP)
            continue;
        const struct step *setter =
            last_setter(body, step, step->code.result_register, JUMP_PREPARATION_STEPS);
        uint64_t absolute = (setter ? setter : step)->code.constants[0];
        if (setter && setter->code.effect == EFFECT_SUM) {
            step->table = table_behind(body, setter);
            explained &= step->table || has_table(body, 0);
        } else if (absolute && has_table(body, absolute)) {
            step->table = absolute;
        }
    }
    return explained;
}

static void reach(struct body *body, uint32_t index)
{
    if (index != NO_STEP && !body->steps.items[index].reachable &&
        !body->steps.items[index].is_spare) {
        body->steps.items[index].reachable = true;
        VEC_PUSH(body->work, index);
    }
}

static void find_reachable(struct body *body, bool anywhere)
{
    const struct survey *survey = body->survey;
    bool jumps_indirectly = false;
    for (uint32_t part = body->range; part != NO_RANGE; part = survey->facts[part].next_part)
        jumps_indirectly |= survey->facts[part].has_indirect_jump;
    body->work.count = 0;
    for (uint32_t i = 0; i < body->steps.count; i++) {
        struct step *step = &body->steps.items[i];
        bool named = bitmap_has(&survey->named, step->code.address);
        bool entered =
            i == body->entry || step->pinned || bitmap_has(&survey->entered, step->code.address);
        step->pinned = !step->is_outside && (entered || named || anywhere);
        if (entered || (named && jumps_indirectly))
            reach(body, i);
    }
    while (body->work.count) {
        uint32_t index = body->work.items[--body->work.count];
        reach(body, body->steps.items[index].target);
        if (instruction_goes_on(&body->steps.items[index].code))
            reach(body, body_adjacent(body, index));
    }
}

// What no known path reaches may be data, or code with an unknown way in: it is left as it is.
static void settle_unreachable(struct body *body)
{
    for (uint32_t i = 0; i < body->steps.count; i++) {
        struct step *step = &body->steps.items[i];
        step->fixed |= step->code.is_landing_mark || step->code.flow == FLOW_SYSTEM ||
                       step->code.flow == FLOW_RIGID_BRANCH || step->code.flow == FLOW_TRAP;
        if (step->reachable || step->is_spare)
            continue;
        bool after_code = !i || step[-1].reachable || step[-1].is_spare;
        step->is_spare =
            step->code.is_padding && after_code && !step->pinned && step->first_branch == NO_STEP;
        step->fixed = !step->is_spare;
        if (step->target != NO_STEP)
            body->steps.items[step->target].pinned = true;
    }
}

void body_read(struct body *body, const struct survey *survey, uint32_t range,
               bool takes_padding_before)
{
    body->survey = survey;
    body->range = range;
    body->steps.count = 0;
    add_parts(body, takes_padding_before);
    body->entry = body_step_at(body, range_at(body, range)->start);
    link_branches(body);
    find_reachable(body, !explain_indirect_jumps(body));
    settle_unreachable(body);
}

void body_free(struct body *body)
{
    VEC_FREE(body->steps);
    VEC_FREE(body->work);
}
