// Tiny functions that are packed without padding have no holes of their own, and borrow some from
// their neighbours. Since that changes the neighbours, a run in which one falls short is drafted
// again, with the loans agreed first. Layouts always come out the same, so a loan is just replayed.
#include "binary/functions.h"

#include "binary/names.h"
#include "binary/trampoline.h"

#define MAX_LENDER_DISTANCE 12u // in ranges

struct loan {
    uint32_t lender;
    uint64_t door, hole;
};

// One function being worked on.
struct workbench {
    struct body body;
    struct wishes wishes;
    struct layout layout;
    bool probed;
};

struct drafting {
    const struct assignment *work;
    uint32_t first, end;
    struct plan_draft *draft;
    struct workbench own, lender;
    bool lacked_hole, may_borrow, has_asked;
    id_vec needy;
    VEC(struct loan) loans;
    id_vec probe_order, subjects;
};

static bool fit(struct workbench *bench)
{
    return layout_find(&bench->layout, &bench->body, &bench->wishes);
}

static bool fit_function(struct workbench *bench, bool may_precede_returns)
{
    while (!fit(bench))
        if (!wishes_drop_near(&bench->wishes, bench->layout.stuck_at) &&
            !(may_precede_returns &&
              wishes_precede_return(&bench->wishes, &bench->body, bench->layout.stuck_at)))
            return false;
    return true;
}

enum concession { ENTRY_AT_FIRST_CALL = 1, EXITS_BEFORE_RETURNS = 2, CONCESSIONS = 4 };

static bool fit_probes(const struct assignment *work, struct workbench *bench, unsigned concessions)
{
    const struct settings *settings = work->settings;
    struct wishes *wishes = &bench->wishes;
    wishes_begin(wishes, &bench->body, work->hooked[bench->body.range]);
    if (!wishes_add_entry(wishes, &bench->body, settings->coverage ? PROBE_COUNT : PROBE_ENTER,
                          concessions & ENTRY_AT_FIRST_CALL))
        return false;
    if (!settings->coverage)
        wishes_add_exits(wishes, &bench->body);
    if (!fit_function(bench, concessions & EXITS_BEFORE_RETURNS))
        return false;
    if (settings->coverage == COVERAGE_BLOCK)
        wishes_add_blocks(wishes, &bench->body, &work->counted);
    else if (settings->loops && !settings->coverage)
        wishes_add_loops(wishes, &bench->body);
    return !wishes->regions.count || fit_function(bench, false);
}

static bool is_patched(const struct assignment *work, uint32_t range)
{
    uint32_t owner = work->survey->facts[range].owner;
    return owner != NO_RANGE && (work->hooked[owner] || work->chosen[owner]);
}

// Without a survey of the neighbour there is no borrowing, but its padding is safe to use.
static void read_body(const struct assignment *work, struct workbench *bench, uint32_t function)
{
    body_read(&bench->body, work->survey, function,
              !work->survey->complete && function && !is_patched(work, function - 1));
}

// A debugger's breakpoint inside one of our jumps would break it, and one on a moved instruction
// would never be hit. Failing all lines, the first is spared: that is where `break FUNCTION` goes.
static bool fit_around_lines(const struct assignment *work, struct workbench *bench)
{
    struct body *body = &bench->body;
    bool has_frame_pointer = false;
    VEC_EACH (step, body->steps)
        has_frame_pointer |= step->frame_bytes == FRAME_DYNAMIC;
    for (size_t most = SIZE_MAX; has_frame_pointer && work->line_starts.size && most;
         most = most > 2 ? 2 : 0) {
        size_t kept = 0;
        VEC_EACH (step, body->steps)
            if (step->reachable && bitmap_has(&work->line_starts, step->code.address) &&
                kept++ < most)
                step->pinned = step->is_waypoint = true;
        if (fit_probes(work, bench, 0))
            return true;
        read_body(work, bench, body->range);
    }
    return false;
}

static const char *flaw_of(const struct survey *survey, uint32_t function)
{
    for (uint32_t part = function; part != NO_RANGE; part = survey->facts[part].next_part)
        if (survey->facts[part].flaw)
            return survey->facts[part].flaw;
    return NULL;
}

// False if the function must stay untouched. `*reason` says why it has no probes, if it is chosen.
static bool lay_out(const struct drafting *run, struct workbench *bench, uint32_t function,
                    const char **reason)
{
    const struct assignment *work = run->work;
    if (work->survey->facts[function].is_part || (*reason = flaw_of(work->survey, function)))
        return false;
    read_body(work, bench, function);
    bench->probed = work->chosen[function] && fit_around_lines(work, bench);
    for (unsigned concessions = 0;
         work->chosen[function] && !bench->probed && concessions < CONCESSIONS; concessions++) {
        // A borrowed hole is better than a probe in the wrong place.
        if (concessions == EXITS_BEFORE_RETURNS && bench == &run->own && run->lacked_hole &&
            !run->has_asked)
            break;
        bench->probed = fit_probes(work, bench, concessions);
        if (!concessions)
            *reason = bench->layout.stuck_at == bench->wishes.entry
                          ? "no room for a jump at its entry"
                          : "no room for a jump at one of its exits";
    }
    if (!bench->probed) {
        wishes_begin(&bench->wishes, &bench->body, work->hooked[function]);
        if (!fit(bench))
            return false;
    }
    VEC_EACH (loan, run->loans)
        if (loan->lender == function)
            layout_find_hole(&bench->layout, loan->door);
    return true;
}

static uint64_t lend_nothing(UNUSED void *context, UNUSED uint64_t door)
{
    return 0;
}

static bool may_lend(const struct drafting *run, uint32_t function)
{
    VEC_EACH (needy, run->needy)
        if (*needy == function)
            return false;
    return function >= run->first && function < run->end;
}

static uint64_t borrow_hole(void *context, uint64_t door)
{
    struct drafting *run = context;
    VEC_EACH (loan, run->loans)
        if (loan->door == door)
            return loan->hole;
    run->lacked_hole = true;
    for (uint32_t tried = 0; run->may_borrow && tried < 2 * MAX_LENDER_DISTANCE; tried++) {
        uint32_t function =
            tried % 2 ? run->own.body.range + 1 + tried / 2 : run->own.body.range - 1 - tried / 2;
        const char *reason;
        uint64_t hole = may_lend(run, function) && lay_out(run, &run->lender, function, &reason)
                            ? layout_find_hole(&run->lender.layout, door)
                            : 0;
        if (hole) {
            VEC_PUSH(run->loans, {function, door, hole});
            return hole;
        }
    }
    return 0;
}

static uint32_t add_name(const struct drafting *run, const char *symbol, uint64_t address)
{
    SCOPED_MEMORY char *made_up =
        (symbol && *symbol) || !address ? NULL : name_by_address(run->work->module_name, address);
    return catalogue_add_text(&run->draft->catalogue, made_up ? made_up : symbol);
}

// A bare return is left out, so that a jump to it counts as leaving.
static void add_spans(struct drafting *run, uint32_t function)
{
    const struct survey *survey = run->work->survey;
    struct catalogue *catalogue = &run->draft->catalogue;
    VEC_SORT(run->own.wishes.bare_returns, number_order);
    for (uint32_t part = function; part != NO_RANGE; part = survey->facts[part].next_part) {
        struct span rest = {survey->map->ranges.items[part].start,
                            survey->map->ranges.items[part].end};
        VEC_EACH (address, run->own.wishes.bare_returns) {
            if (*address >= rest.start && *address < rest.end) {
                VEC_PUSH(catalogue->spans, {rest.start, *address});
                rest.start = *address + 1;
            }
        }
        if (rest.start < rest.end)
            VEC_PUSH(catalogue->spans, rest);
    }
}

static void add_subjects(struct drafting *run, uint32_t function)
{
    const struct wishes *wishes = &run->own.wishes;
    struct catalogue *catalogue = &run->draft->catalogue;
    const struct code_range *range = &run->work->survey->map->ranges.items[function];
    struct subject subject = {range->start, add_name(run, range->symbol, range->start),
                              (uint32_t)catalogue->subjects.count,
                              (uint32_t)run->draft->units.count - 1,
                              (uint32_t)catalogue->spans.count};
    add_spans(run, function);
    subject.span_count = (uint32_t)catalogue->spans.count - subject.first_span;
    VEC_PUSH(catalogue->subjects, subject);
    catalogue->counts.functions_patched++;

    run->subjects.count = 0;
    VEC_PUSH(run->subjects, subject.function);
    VEC_EACH (region, wishes->regions) {
        VEC_PUSH(run->subjects, (uint32_t)catalogue->subjects.count);
        catalogue->counts.regions_dropped += region->dropped;
        if (region->dropped)
            continue;
        VEC_PUSH(catalogue->subjects,
                 {region->address, 0, subject.function, subject.unit,
                  (uint32_t)catalogue->spans.count, region->span_count, region->kind});
        for (uint32_t i = 0; i < region->span_count; i++)
            VEC_PUSH(catalogue->spans, wishes->spans.items[region->first_span + i]);
    }
    VEC_EACH (index, run->probe_order) {
        const struct wish *wish = &wishes->probes.items[*index];
        VEC_PUSH(catalogue->probes, {run->subjects.items[wish->region],
                                     add_name(run, wish->callee_symbol, wish->callee_address),
                                     wish->sp_offset, wish->role});
    }
}

static bool is_lender(const struct drafting *run, uint32_t function)
{
    VEC_EACH (loan, run->loans)
        if (loan->lender == function)
            return true;
    return false;
}

static bool fell_short(const struct workbench *bench)
{
    bool short_of_room = !bench->probed;
    VEC_EACH (region, bench->wishes.regions)
        short_of_room |= region->dropped;
    return short_of_room;
}

static void draft_run(struct drafting *run, bool is_final)
{
    const struct assignment *work = run->work;
    for (uint32_t function = run->first; function < run->end; function++) {
        if (work->survey->facts[function].is_part ||
            !(is_patched(work, function) || is_lender(run, function)))
            continue;
        const char *reason = NULL;
        run->lacked_hole = false;
        bool fits = lay_out(run, &run->own, function, &reason);
        if (work->chosen[function])
            work->reasons[function] = fits && run->own.probed ? NULL : reason;
        if (!is_final && run->lacked_hole && work->survey->complete &&
            (fell_short(&run->own) || work->line_starts.size))
            VEC_PUSH(run->needy, function);
        if (!fits || !(run->own.probed || run->own.layout.moves.count))
            continue;
        wishes_sort(&run->own.wishes);
        trampoline_write(run->draft, &run->own.layout, &run->own.wishes, &run->probe_order);
        if (run->own.probed)
            add_subjects(run, function);
    }
}

static void workbench_free(struct workbench *bench)
{
    body_free(&bench->body);
    wishes_free(&bench->wishes);
    layout_free(&bench->layout);
}

void functions_draft(const struct assignment *work, uint32_t first, uint32_t end,
                     struct plan_draft *draft)
{
    struct drafting run = {work,
                           first,
                           end,
                           draft,
                           .own.layout = {borrow_hole, &run},
                           .lender.layout = {lend_nothing}};
    draft_run(&run, false);
    if (run.needy.count) {
        run.may_borrow = run.has_asked = true;
        VEC_EACH (function, run.needy)
            lay_out(&run, &run.own, *function, &(const char *){NULL});
        run.may_borrow = false;
        plan_draft_free(draft);
        *draft = (struct plan_draft){0};
        draft_run(&run, true);
    }
    workbench_free(&run.own);
    workbench_free(&run.lender);
    VEC_FREE(run.needy);
    VEC_FREE(run.loans);
    VEC_FREE(run.probe_order);
    VEC_FREE(run.subjects);
}
