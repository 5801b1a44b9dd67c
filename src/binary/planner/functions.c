// Tiny functions that are packed without padding have no room for islands, and borrow it from their
// neighbours. Since that changes the neighbours, a batch in which a function lacks room is planned
// again, with the loans fixed first. Layouts always come out the same, so a loan is just replayed.
#include "binary/planner/functions.h"

#include "binary/planner/trampoline.h"
#include "binary/symbols/names.h"

#define MAX_LENDER_DISTANCE 12u // in ranges; so many tiny ones fill a short jump's reach

struct loan {
    uint32_t lender;
    uint64_t springboard, island;
};

// One function being worked on.
struct function_work {
    struct body body;
    struct probe_requests requests;
    struct layout layout;
    bool probed;
};

struct batch {
    const struct patch_choices *choices;
    uint32_t first, end;
    struct plan_builder *builder;
    struct function_work own, lender;
    bool lacked_island; // of the function at hand
    bool may_borrow;
    bool has_asked; // the loans are fixed
    id_vec borrowers;
    VEC(struct loan) loans;
    id_vec written_requests; // for each probe of the function at hand
    id_vec scopes;           // for each of its regions
};

static bool fit(struct function_work *current)
{
    return layout_find(&current->layout, &current->body, &current->requests);
}

static bool fit_function(struct function_work *current, bool may_precede_returns)
{
    while (!fit(current))
        if (!probe_requests_drop_near(&current->requests, current->layout.stuck_at) &&
            !(may_precede_returns &&
              probe_requests_precede_return(&current->requests, &current->body,
                                            current->layout.stuck_at)))
            return false;
    return true;
}

enum fallback { ENTRY_AT_FIRST_CALL = 1, EXITS_BEFORE_RETURNS = 2, FALLBACK_COMBINATIONS = 4 };

static bool fit_probes(const struct patch_choices *choices, struct function_work *current,
                       unsigned fallbacks)
{
    const struct settings *settings = choices->settings;
    struct probe_requests *requests = &current->requests;
    probe_requests_begin(requests, &current->body, choices->hooked[current->body.range]);
    if (!probe_requests_add_entry(requests, &current->body,
                                  settings->coverage ? PROBE_COUNT : PROBE_ENTER,
                                  fallbacks & ENTRY_AT_FIRST_CALL))
        return false;
    if (!settings->coverage)
        probe_requests_add_exits(requests, &current->body);
    if (!fit_function(current, fallbacks & EXITS_BEFORE_RETURNS))
        return false;
    if (settings->coverage == COVERAGE_BLOCK)
        probe_requests_add_blocks(requests, &current->body, &choices->counted);
    else if (settings->loops && !settings->coverage)
        probe_requests_add_loops(requests, &current->body);
    return !requests->regions.count || fit_function(current, false);
}

static bool is_patched(const struct patch_choices *choices, uint32_t range)
{
    uint32_t owner = choices->scan->info[range].owner;
    return owner != NO_RANGE && (choices->hooked[owner] || choices->chosen[owner]);
}

// Without a scan of the neighbour there is no borrowing, but its padding is safe to use.
static void read_body(const struct patch_choices *choices, struct function_work *current,
                      uint32_t function)
{
    body_read(&current->body, choices->scan, function,
              !choices->scan->complete && function && !is_patched(choices, function - 1));
}

// A debugger's breakpoint inside one of our jumps would break it, and one on a moved instruction
// would never be hit. If not all lines can stay in place, the first two rows do: `break FUNCTION`
// goes to the second.
static bool fit_around_lines(const struct patch_choices *choices, struct function_work *current)
{
    struct body *body = &current->body;
    bool has_frame_pointer = false; // a sign of unoptimized code
    VEC_EACH (insn, body->insns)
        has_frame_pointer |= insn->frame_bytes == FRAME_DYNAMIC;
    for (size_t most = SIZE_MAX; has_frame_pointer && choices->line_starts.size && most;
         most = most > 2 ? 2 : 0) {
        size_t kept = 0;
        VEC_EACH (insn, body->insns)
            if (insn->reachable && bitmap_has(&choices->line_starts, insn->code.address) &&
                kept++ < most)
                insn->pinned = insn->may_hold_breakpoint = true;
        if (fit_probes(choices, current, 0))
            return true;
        read_body(choices, current, body->range);
    }
    return false;
}

static const char *obstacle_in(const struct code_scan *scan, uint32_t function)
{
    for (uint32_t part = function; part != NO_RANGE; part = scan->info[part].next_part)
        if (scan->info[part].obstacle)
            return scan->info[part].obstacle;
    return NULL;
}

// False if the function must stay untouched. `*reason` says why it has no probes, if it is chosen.
static bool lay_out(const struct batch *batch, struct function_work *current, uint32_t function,
                    const char **reason)
{
    const struct patch_choices *choices = batch->choices;
    if (choices->scan->info[function].is_part || (*reason = obstacle_in(choices->scan, function)))
        return false;
    read_body(choices, current, function);
    current->probed = choices->chosen[function] && fit_around_lines(choices, current);
    for (unsigned fallbacks = 0;
         choices->chosen[function] && !current->probed && fallbacks < FALLBACK_COMBINATIONS;
         fallbacks++) {
        // A borrowed island is better than a probe in the wrong place.
        if (fallbacks == EXITS_BEFORE_RETURNS && current == &batch->own && batch->lacked_island &&
            !batch->has_asked)
            break;
        current->probed = fit_probes(choices, current, fallbacks);
        if (!fallbacks)
            *reason = current->layout.stuck_at == current->requests.entry
                          ? "no room for a jump at its entry"
                          : "no room for a jump at one of its exits";
    }
    if (!current->probed) {
        probe_requests_begin(&current->requests, &current->body, choices->hooked[function]);
        if (!fit(current))
            return false;
    }
    VEC_EACH (loan, batch->loans)
        if (loan->lender == function)
            layout_find_island(&current->layout, loan->springboard);
    return true;
}

static uint64_t lend_nothing(UNUSED void *context, UNUSED uint64_t springboard)
{
    return 0;
}

static bool may_lend(const struct batch *batch, uint32_t function)
{
    VEC_EACH (borrowers, batch->borrowers)
        if (*borrowers == function)
            return false;
    return function >= batch->first && function < batch->end;
}

static uint64_t borrow_island(void *context, uint64_t springboard)
{
    struct batch *batch = context;
    VEC_EACH (loan, batch->loans)
        if (loan->springboard == springboard)
            return loan->island;
    batch->lacked_island = true;
    for (uint32_t tried = 0; batch->may_borrow && tried < 2 * MAX_LENDER_DISTANCE; tried++) {
        uint32_t function = tried % 2 ? batch->own.body.range + 1 + tried / 2
                                      : batch->own.body.range - 1 - tried / 2;
        const char *reason;
        uint64_t island =
            may_lend(batch, function) && lay_out(batch, &batch->lender, function, &reason)
                ? layout_find_island(&batch->lender.layout, springboard)
                : 0;
        if (island) {
            VEC_PUSH(batch->loans,
                     {.lender = function, .springboard = springboard, .island = island});
            return island;
        }
    }
    return 0;
}

static uint32_t add_name(const struct batch *batch, const char *symbol, uint64_t address)
{
    SCOPED_MEMORY char *made_up = (symbol && *symbol) || !address
                                      ? NULL
                                      : name_by_address(batch->choices->module_name, address);
    return probe_table_add_text(&batch->builder->probe_table, made_up ? made_up : symbol);
}

// A bare return is left out, so that a jump to it counts as leaving.
static void add_extents(struct batch *batch, uint32_t function)
{
    const struct code_scan *scan = batch->choices->scan;
    struct probe_table *probe_table = &batch->builder->probe_table;
    VEC_SORT(batch->own.requests.bare_returns, number_order);
    for (uint32_t part = function; part != NO_RANGE; part = scan->info[part].next_part) {
        struct extent rest = {.start = scan->map->ranges.items[part].start,
                              .end = scan->map->ranges.items[part].end};
        VEC_EACH (address, batch->own.requests.bare_returns) {
            if (*address >= rest.start && *address < rest.end) {
                VEC_PUSH(probe_table->extents, {.start = rest.start, .end = *address});
                rest.start = *address + 1;
            }
        }
        if (rest.start < rest.end)
            VEC_PUSH(probe_table->extents, rest);
    }
}

static void add_scopes(struct batch *batch, uint32_t function)
{
    const struct probe_requests *requests = &batch->own.requests;
    struct probe_table *probe_table = &batch->builder->probe_table;
    const struct code_range *range = &batch->choices->scan->map->ranges.items[function];
    struct probe_scope scope = {.address = range->start,
                                .name = add_name(batch, range->symbol, range->start),
                                .function = (uint32_t)probe_table->scopes.count,
                                .unit = (uint32_t)batch->builder->units.count - 1,
                                .first_extent = (uint32_t)probe_table->extents.count};
    add_extents(batch, function);
    scope.extent_count = (uint32_t)probe_table->extents.count - scope.first_extent;
    VEC_PUSH(probe_table->scopes, scope);
    probe_table->counts.functions_patched++;

    batch->scopes.count = 0;
    VEC_PUSH(batch->scopes, scope.function);
    VEC_EACH (region, requests->regions) {
        VEC_PUSH(batch->scopes, (uint32_t)probe_table->scopes.count);
        probe_table->counts.regions_dropped += region->dropped;
        if (region->dropped)
            continue;
        VEC_PUSH(probe_table->scopes, {.address = region->address,
                                       .name = 0,
                                       .function = scope.function,
                                       .unit = scope.unit,
                                       .first_extent = (uint32_t)probe_table->extents.count,
                                       .extent_count = region->extent_count,
                                       .kind = region->kind});
        for (uint32_t i = 0; i < region->extent_count; i++)
            VEC_PUSH(probe_table->extents, requests->extents.items[region->first_extent + i]);
    }
    VEC_EACH (index, batch->written_requests) {
        const struct probe_request *request = &requests->probes.items[*index];
        VEC_PUSH(probe_table->probes,
                 {.scope = batch->scopes.items[request->region],
                  .callee = add_name(batch, request->callee_symbol, request->callee_address),
                  .sp_offset = request->sp_offset,
                  .role = request->role});
    }
}

static bool is_lender(const struct batch *batch, uint32_t function)
{
    VEC_EACH (loan, batch->loans)
        if (loan->lender == function)
            return true;
    return false;
}

static bool lacks_probes(const struct function_work *current)
{
    bool short_of_room = !current->probed;
    VEC_EACH (region, current->requests.regions)
        short_of_room |= region->dropped;
    return short_of_room;
}

static void plan_batch(struct batch *batch, bool is_final)
{
    const struct patch_choices *choices = batch->choices;
    for (uint32_t function = batch->first; function < batch->end; function++) {
        if (choices->scan->info[function].is_part ||
            !(is_patched(choices, function) || is_lender(batch, function)))
            continue;
        const char *reason = NULL;
        batch->lacked_island = false;
        bool fits = lay_out(batch, &batch->own, function, &reason);
        if (choices->chosen[function])
            choices->reasons[function] = fits && batch->own.probed ? NULL : reason;
        if (!is_final && batch->lacked_island && choices->scan->complete &&
            (lacks_probes(&batch->own) || choices->line_starts.size))
            VEC_PUSH(batch->borrowers, function);
        if (!fits || !(batch->own.probed || batch->own.layout.moves.count))
            continue;
        probe_requests_sort(&batch->own.requests);
        trampoline_write(batch->builder, &batch->own.layout, &batch->own.requests,
                         &batch->written_requests);
        if (batch->own.probed)
            add_scopes(batch, function);
    }
}

static void function_work_free(struct function_work *current)
{
    body_free(&current->body);
    probe_requests_free(&current->requests);
    layout_free(&current->layout);
}

void functions_plan(const struct patch_choices *choices, uint32_t first, uint32_t end,
                    struct plan_builder *builder)
{
    struct batch batch = {.choices = choices,
                          .first = first,
                          .end = end,
                          .builder = builder,
                          .own.layout = {.borrow_island = borrow_island, .context = &batch},
                          .lender.layout = {.borrow_island = lend_nothing}};
    plan_batch(&batch, false);
    if (batch.borrowers.count) {
        batch.may_borrow = batch.has_asked = true;
        VEC_EACH (function, batch.borrowers)
            lay_out(&batch, &batch.own, *function, &(const char *){NULL});
        batch.may_borrow = false;
        plan_builder_free(builder);
        *builder = (struct plan_builder){0};
        plan_batch(&batch, true);
    }
    function_work_free(&batch.own);
    function_work_free(&batch.lender);
    VEC_FREE(batch.borrowers);
    VEC_FREE(batch.loans);
    VEC_FREE(batch.written_requests);
    VEC_FREE(batch.scopes);
}
