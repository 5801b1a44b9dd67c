#include "binary/planner/body.h"

#include "unwind/cfi.h"

#define MAX_PADDING_BYTES 64 // functions are aligned to a cache line at most
// Compilers work out an indirect jump's target within this many instructions before it.
#define JUMP_PREPARATION_INSNS 8

static const struct code_range *range_at(const struct body *body, uint32_t index)
{
    return &body->scan->map->ranges.items[index];
}

static struct insn *add_insn(struct body *body, struct bytes code, uint64_t address)
{
    struct insn *insn = VEC_ADD(body->insns);
    if (!instruction_decode(code, address, &insn->code)) {
        body->insns.count--;
        return NULL;
    }
    insn->bytes = code.data;
    insn->frame_bytes = FRAME_UNKNOWN;
    insn->target = insn->first_branch = insn->next_branch = NO_INSN;
    return insn;
}

static void add_range(struct body *body, const struct code_range *range)
{
    const struct code_map *map = body->scan->map;
    struct fde fde;
    struct cfi_walk walk;
    bool has_rules = code_range_fde(map, range, &fde);
    if (has_rules)
        cfi_begin(&walk, &fde);
    const uint8_t *code = elf_bytes_at(map->image, range->start).data;
    struct insn *insn;
    for (uint64_t at = range->start;
         (insn = add_insn(body, (struct bytes){code + (at - range->start), range->end - at}, at));
         at += insn->code.length) {
        if (!has_rules || !cfi_advance(&walk, at))
            continue;
        const struct rule *cfa = &walk.row.cfa;
        bool from_sp =
            cfa->kind == RULE_REGISTER && cfa->base == REGISTER_SP && cfa->offset >= FRAME_EMPTY;
        insn->frame_bytes = from_sp ? (int32_t)MIN(cfa->offset, FRAME_DYNAMIC) : FRAME_DYNAMIC;
    }
}

// Assembly may run through padding into the next function. After a last call, nothing does.
static bool stops_at_end(const struct instruction *last)
{
    return !instruction_goes_on(last) || instruction_is_call(last);
}

static void add_padding_after(struct body *body, uint32_t index)
{
    const struct code_scan *scan = body->scan;
    const struct code_range *range = range_at(body, index);
    uint64_t limit = MIN(range->end + MAX_PADDING_BYTES,
                         index + 1 < scan->map->ranges.count ? range[1].start : UINT64_MAX);
    for (uint64_t at = range->end;
         at < limit && elf_segment_around(scan->map->image, at) == scan->segment;) {
        struct bytes code = elf_bytes_at(scan->map->image, at);
        struct insn *insn =
            add_insn(body, (struct bytes){code.data, MIN(code.size, limit - at)}, at);
        if (!insn)
            return;
        if (!insn->code.is_padding || bitmap_has(&scan->entry_points, at) ||
            bitmap_has(&scan->address_taken, at)) {
            body->insns.count--;
            return;
        }
        insn->is_dead_padding = insn->is_outside = true;
        at += insn->code.length;
    }
}

static void add_padding_before(struct body *body)
{
    size_t count = body->insns.count;
    const struct code_range *neighbour = range_at(body, body->range - 1);
    if (neighbour->end == neighbour[1].start)
        return;
    add_range(body, neighbour);
    bool usable = body->insns.count > count &&
                  instruction_end(&VEC_LAST(body->insns).code) == neighbour->end &&
                  stops_at_end(&VEC_LAST(body->insns).code);
    body->insns.count = count;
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
    for (uint32_t part = body->range; part != NO_RANGE; part = body->scan->info[part].next_part)
        VEC_PUSH(body->work, part);
    VEC_SORT(body->work, index_order);
    VEC_EACH (part, body->work) {
        if (*part == body->range && *part && takes_padding_before &&
            body->scan->info[*part - 1].owner != body->range)
            add_padding_before(body);
        add_range(body, range_at(body, *part));
        if (body->insns.count && stops_at_end(&VEC_LAST(body->insns).code))
            add_padding_after(body, *part);
    }
}

static uint32_t insn_around(const struct body *body, uint64_t address)
{
    size_t rank = VEC_RANK(body->insns, code.address, address);
    return rank && address < instruction_end(&body->insns.items[rank - 1].code) ? (uint32_t)rank - 1
                                                                                : NO_INSN;
}

uint32_t body_insn_at(const struct body *body, uint64_t address)
{
    uint32_t index = insn_around(body, address);
    return index != NO_INSN && body->insns.items[index].code.address == address ? index : NO_INSN;
}

bool body_holds(const struct body *body, uint64_t address)
{
    uint32_t index = insn_around(body, address);
    return index != NO_INSN && !body->insns.items[index].is_outside;
}

static void link_branches(struct body *body)
{
    for (uint32_t i = 0; i < body->insns.count; i++) {
        struct insn *insn = &body->insns.items[i];
        uint32_t index =
            instruction_is_branch(&insn->code) ? insn_around(body, insn->code.target) : NO_INSN;
        if (index == NO_INSN)
            continue;
        struct insn *target = &body->insns.items[index];
        if (target->code.address != insn->code.target || target->is_outside) {
            // // A branch into the middle of an instruction, as over a lock prefix.
            target->immovable = target->pinned = true;
            target->is_dead_padding = false;
            continue;
        }
        insn->target = index;
        insn->next_branch = target->first_branch;
        target->first_branch = i;
    }
}

// The last instruction before `from`, at most `reach` away, that sets the register; or NULL.
static const struct insn *last_setter(const struct body *body, const struct insn *from,
                                      uint8_t number, size_t reach)
{
    for (const struct insn *insn = from;
         number != NO_REGISTER && reach-- && insn-- > body->insns.items;)
        if (insn->code.result_register == number && insn->code.effect != EFFECT_OTHER)
            return insn;
    return NULL;
}

static bool has_table(const struct body *body, uint64_t table)
{
    for (uint32_t part = body->range; part != NO_RANGE; part = body->scan->info[part].next_part)
        VEC_EACH (edge, body->scan->info[part].edges)
            if (edge->table && (!table || edge->table == table) && body_holds(body, edge->target))
                return true;
    return false;
}

// Which table belongs to which jump only shapes loops and spares probes; no patch relies on it.
static uint64_t table_behind(const struct body *body, const struct insn *sum)
{
    for (const struct insn *insn = sum;
         insn > body->insns.items && insn + JUMP_PREPARATION_INSNS > sum;) {
        insn--;
        const struct insn *address =
            insn->code.effect == EFFECT_TABLE_ENTRY
                ? last_setter(body, insn, insn->code.base_register, SIZE_MAX)
                : insn;
        if (address && address->code.effect == EFFECT_ADDRESS &&
            has_table(body, address->code.target))
            return address->code.target;
    }
    return 0;
}

// False if a jump's target is computed in a way that the scan did not understand.
static bool explain_indirect_jumps(struct body *body)
{
    bool explained = true;
    VEC_EACH (insn, body->insns) {
        if (insn->code.flow != FLOW_INDIRECT_JUMP)
            continue;
        const struct insn *setter =
            last_setter(body, insn, insn->code.result_register, JUMP_PREPARATION_INSNS);
        uint64_t absolute = (setter ? setter : insn)->code.constants[0];
        if (setter && setter->code.effect == EFFECT_SUM) {
            insn->table = table_behind(body, setter);
            explained &= insn->table || has_table(body, 0);
        } else if (absolute && has_table(body, absolute)) {
            insn->table = absolute;
        }
    }
    return explained;
}

static void reach(struct body *body, uint32_t index)
{
    if (index != NO_INSN && !body->insns.items[index].reachable &&
        !body->insns.items[index].is_dead_padding) {
        body->insns.items[index].reachable = true;
        VEC_PUSH(body->work, index);
    }
}

static void find_reachable(struct body *body, bool anywhere)
{
    const struct code_scan *scan = body->scan;
    bool jumps_indirectly = false;
    for (uint32_t part = body->range; part != NO_RANGE; part = scan->info[part].next_part)
        jumps_indirectly |= scan->info[part].has_indirect_jump;
    body->work.count = 0;
    for (uint32_t i = 0; i < body->insns.count; i++) {
        struct insn *insn = &body->insns.items[i];
        bool named = bitmap_has(&scan->address_taken, insn->code.address);
        bool entered =
            i == body->entry || insn->pinned || bitmap_has(&scan->entry_points, insn->code.address);
        insn->pinned = !insn->is_outside && (entered || named || anywhere);
        if (entered || (named && jumps_indirectly))
            reach(body, i);
    }
    while (body->work.count) {
        uint32_t index = body->work.items[--body->work.count];
        reach(body, body->insns.items[index].target);
        if (instruction_goes_on(&body->insns.items[index].code))
            reach(body, body_adjacent(body, index));
    }
}

// What no known path reaches may be data, or code with an unknown way in: it is left as it is.
static void freeze_unreachable(struct body *body)
{
    for (uint32_t i = 0; i < body->insns.count; i++) {
        struct insn *insn = &body->insns.items[i];
        insn->immovable |= insn->code.is_target_marker || insn->code.flow == FLOW_SYSTEM ||
                           insn->code.flow == FLOW_SHORT_BRANCH || insn->code.flow == FLOW_TRAP;
        if (insn->reachable || insn->is_dead_padding)
            continue;
        bool after_code = !i || insn[-1].reachable || insn[-1].is_dead_padding;
        insn->is_dead_padding =
            insn->code.is_padding && after_code && !insn->pinned && insn->first_branch == NO_INSN;
        insn->immovable = !insn->is_dead_padding;
        if (insn->target != NO_INSN)
            body->insns.items[insn->target].pinned = true;
    }
}

void body_read(struct body *body, const struct code_scan *scan, uint32_t range,
               bool takes_padding_before)
{
    body->scan = scan;
    body->range = range;
    body->insns.count = 0;
    add_parts(body, takes_padding_before);
    body->entry = body_insn_at(body, range_at(body, range)->start);
    link_branches(body);
    find_reachable(body, !explain_indirect_jumps(body));
    freeze_unreachable(body);
}

void body_free(struct body *body)
{
    VEC_FREE(body->insns);
    VEC_FREE(body->work);
}
