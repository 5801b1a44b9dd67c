#include "analysis/summaries/tally_rows.h"
#include "analysis/views/views.h"

struct region {
    uint32_t scope, function;
    uint64_t values[TALLY_VALUES];
    uint64_t threads, least_ns, most_ns, busiest;
};

struct caller_search {
    const struct profile *profile;
    struct map callers; // functions, by region
};

static bool is_openmp_runtime(const struct known_function *function)
{
    return text_after(function->module, "libgomp") || text_after(function->module, "libomp") ||
           text_after(function->module, "libiomp");
}

// Only the primary thread has the callers of a region on its stack.
static void find_caller(void *context, const struct weighted_stack *stack)
{
    struct caller_search *search = context;
    const struct known_function *functions = search->profile->functions.items;
    uint32_t caller = 0, region = 0;
    for (const struct node_total *node = part_node(stack->part, stack->weight->node);
         node->function; node = part_node(stack->part, node->parent))
        if (text_after(functions[stack->part->functions[node->function]].name, "omp parallel"))
            region = stack->part->functions[node->function];
    VEC_EACH (id, stack->functions) {
        if (!region || is_openmp_runtime(&functions[*id]))
            break;
        caller = functions[*id].relevance > RELEVANCE_UNNAMED ? *id : caller;
    }
    if (caller && !map_get(&search->callers, region))
        map_put(&search->callers, region, caller);
}

static bool is_unnamed(const struct profile *profile, uint32_t region)
{
    return strstr(profile->functions.items[region].name, "+0x");
}

void view_openmp(const struct profile *profile, struct table *table)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    SCOPED(map_free) struct map index = {0};
    VEC(struct region) regions = {0};
    tally_rows_sum(&sums, profile, TALLY_REGION, 0);
    VEC_EACH (row, sums.rows) {
        uint64_t key = key_pair(row->scope, row->function), place = map_get(&index, key),
                 work_ns = row->values[REGION_WORK_TIME];
        if (!place) {
            VEC_PUSH(regions,
                     {.scope = row->scope, .function = row->function, .least_ns = work_ns});
            map_put(&index, key, place = regions.count);
        }
        struct region *region = &regions.items[place - 1];
        for (unsigned i = 0; i < TALLY_VALUES; i++)
            region->values[i] += row->values[i];
        region->threads++;
        region->least_ns = MIN(region->least_ns, work_ns);
        region->busiest = work_ns > region->most_ns ? row->number : region->busiest;
        region->most_ns = MAX(region->most_ns, work_ns);
    }
    struct caller_search search = {.profile = profile};
    bool needs_callers = false;
    VEC_EACH (region, regions)
        needs_callers |= is_unnamed(profile, region->function);
    if (needs_callers)
        profile_each_stack(profile, find_caller, &search);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"calls", VALUE_COUNT},
                  {"threads", VALUE_COUNT}, {"total_ns", VALUE_NS}, {"work_ns", VALUE_NS},
                  {"wait_ns", VALUE_NS}, {"wait_share_pct", VALUE_PERCENT},
                  {"imbalance_ns", VALUE_NS}, {"min_thread_ns", VALUE_NS, COLUMN_MINOR},
                  {"max_thread_ns", VALUE_NS, COLUMN_MINOR}, {"busiest_thread", VALUE_ID},
                  {"caller", VALUE_TEXT, COLUMN_LABEL});
    VEC_EACH (region, regions) {
        const uint64_t *values = region->values;
        uint64_t wait_ns = excess(values[REGION_TEAM_TIME], values[REGION_WORK_TIME]);
        table_add_row(table, (double)values[REGION_TIME]);
        scope_put(profile, table, region->scope);
        table_put_text(table, profile->functions.items[region->function].name);
        const uint64_t numbers[] = {values[REGION_CALLS], region->threads, values[REGION_TIME],
                                    values[REGION_WORK_TIME], wait_ns};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            table_put_number(table, numbers[i]);
        table_put_real(table, 100 * (double)wait_ns / (double)MAX(values[REGION_TEAM_TIME], 1),
                       VALUE_NONE);
        table_put_number(table,
                         excess(region->most_ns, values[REGION_WORK_TIME] / region->threads));
        table_put_number(table, region->least_ns);
        table_put_number(table, region->most_ns);
        table_put_number(table, region->busiest);
        uint64_t caller =
            is_unnamed(profile, region->function) ? map_get(&search.callers, region->function) : 0;
        table_put_text(table, caller ? profile->functions.items[caller].name : NULL);
    }
    map_free(&search.callers);
    VEC_FREE(regions);
}
