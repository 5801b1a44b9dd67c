// Plans probes for the input, which is an ELF file, and rewrites it. Its size chooses the kind of
// probes.
#include "binary/elf/extra_rules.h"
#include "binary/rewrite/rewrite.h"
#include "binary/symbols/symbol_units.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_over(&image, (struct bytes){data, size}, "input");
    error_free(error);
    if (error)
        return 0;
    free(extra_rules_gather(&image, &(struct elf_image){0}));
    SCOPED(symbol_units_free) struct symbol_units units;
    symbol_units_read(&units, &image);
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    *settings.debug_folders = '\0';
    settings.instrument = true;
    settings.loops = size % 3 == 1;
    settings.coverage = size % 3 == 2 ? COVERAGE_BLOCK : COVERAGE_NONE;
    SCOPED(selection_free) struct selection selection;
    selection_begin(&selection, &settings);
    SCOPED(module_plan_free) struct module_plan plan;
    planner_plan(
        &(struct plan_request){
            {&image, "input", true}, &selection, &(struct hook_request){"main", true}, 1},
        &plan);
    error = rewrite_check(&image);
    FILE *out = fopen(file_of((struct bytes){data, 0}), "w");
    error_free(error || !plan.plan ? error : rewrite_write(out, &image, &plan, "", "agent"));
    fclose(out);
    return 0;
}
