#include "analysis/causal/causal_runs.h"

#include "bare/text.h"

static bool is_later(const struct catalog *a, const struct catalog *b)
{
    return fact_value(a, FACT_CALENDAR_NS) > fact_value(b, FACT_CALENDAR_NS);
}

const struct catalog *causal_latest_run(const struct profile *profile)
{
    const struct catalog *latest = NULL;
    VEC_EACH (part, profile->parts)
        if (!latest || is_later(part->catalog, latest))
            latest = part->catalog;
    return latest;
}

static bool has_other_build(const struct catalog *catalog, const char *path, const char *build_id)
{
    for (uint32_t id = 1; id < module_count(catalog); id++)
        if (text_equal(catalog_text(catalog, module_at(catalog, id)->path), path) &&
            !text_equal(catalog_text(catalog, module_at(catalog, id)->build_id), build_id))
            return true;
    return false;
}

const char *causal_rebuilt_module(const struct catalog *run, const struct catalog *latest)
{
    SCOPED(map_free) struct map seen = {0};
    for (uint32_t id = 1; run != latest && id < place_count(run); id++) {
        uint64_t number = place_at(run, id)->module;
        const struct module_item *module = module_at(run, number);
        if (!map_get(&seen, number) && has_other_build(latest, catalog_text(run, module->path),
                                                       catalog_text(run, module->build_id)))
            return catalog_text(run, module->name);
        map_put(&seen, number, 1);
    }
    return NULL;
}

const struct catalog *causal_warm_up_run(const struct profile *profile)
{
    const struct catalog *first = NULL, *latest = causal_latest_run(profile);
    size_t baselines = 0;
    VEC_EACH (part, profile->parts) {
        const struct catalog *run = part->catalog;
        if (experiment_count(run) < 2 || experiment_at(run, 1)->pair ||
            experiment_at(run, 1)->speedup_pct || causal_rebuilt_module(run, latest))
            continue;
        baselines++;
        if (!first || is_later(first, run))
            first = run;
    }
    return baselines > 1 ? first : NULL;
}
