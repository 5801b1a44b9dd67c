#include "omnitrace/cli/instrument/lists.h"

#include <inttypes.h>

#include "base/escape.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/export/files.h"

// Longer names are cut in the text tables, so that one template cannot widen every row.
#define NAME_WIDTH 80

enum list { AVAILABLE, INSTRUMENTED, EXCLUDED, OVERLAPPING, COVERAGE, LISTS };
static const char *const list_names[] = {"available", "instrumented", "excluded", "overlapping",
                                         "coverage"};

struct listing {
    struct omni_invocation *invocation;
    struct rules *rules;
    function_facts_vec functions;
    size_t next;    // the function that the planner's next verdict is about
    size_t refused; // chosen functions that the planner cannot patch
};

static bool is_in(const struct listing *listing, enum list list, const struct function_facts *facts)
{
    if (text_equal(facts->rule, "not-instrumentable") &&
        !flag_is_on(listing->rules->flags, "--all-functions"))
        return false;
    return list == AVAILABLE ||
           (list == OVERLAPPING ? facts->has_other_entries
            : list == EXCLUDED
                ? !facts->is_chosen
                : facts->is_chosen && (list == INSTRUMENTED || listing->rules->is_coverage));
}

static void take_outcome(void *context, const struct function_outcome *outcome)
{
    struct listing *listing = context;
    struct function_facts *facts = listing->functions.items + listing->next;
    if (listing->next == listing->functions.count || facts->address != outcome->address)
        return;
    listing->next++;
    if (!facts->is_chosen || !outcome->reason)
        return;
    facts->is_chosen = false;
    facts->rule = outcome->reason;
    listing->refused++;
}

static struct error *list_binary(struct listing *listing, const char *path, bool is_main)
{
    SCOPED(elf_image_close) struct elf_image image;
    SCOPED(settings_free) struct settings settings;
    SCOPED(selection_free) struct selection selection;
    settings_init(&settings);
    settings.selector = &listing->rules->selector;
    selection_begin(&selection, &settings);
    TRY(elf_image_open(&image, path));
    listing->next = listing->functions.count;
    struct module_plan plan;
    planner_plan(
        &(struct plan_request){
            .module = {.image = &image, .name = text_base_name(path), .is_main = is_main},
            .selection = &selection,
            .take_outcome = take_outcome,
            .context = listing},
        &plan);
    module_plan_free(&plan);
    return NULL;
}

static json_t *function_json(const struct function_facts *facts)
{
    SCOPED_MEMORY char *address = text_format("0x%" PRIx64, facts->address);
    json_t *json = json_pack(
        "{sssIsIsosos{sbsbsbsIsissso sssoso}sssssIsIs{sbso}s{}}", "start_address", address,
        "address_range", (json_int_t)facts->bytes, "num_instructions",
        (json_int_t)facts->instructions, "module", json_text(text_base_name(facts->module)),
        "function", json_text(facts->name), "signature", "loop", false, "info_beg",
        facts->line != 0, "info_end", false, "row", (json_int_t)facts->line, "col", 0, "return", "",
        "name", json_text(facts->name), "params", "", "file", json_text(facts->file), "signature",
        json_text(facts->label), "linkage", facts->linkage, "visibility", facts->visibility,
        "num_basic_blocks", (json_int_t)facts->blocks, "num_outer_loops", (json_int_t)facts->loops,
        "heuristics", "should_instrument", facts->is_chosen, "decided_by", json_text(facts->rule),
        "instruction_breakdown");
    SCOPED(text_vec_free)
    text_vec instructions = omni_split(facts->listing ? facts->listing : "", "\n");
    if (instructions.count)
        json_object_set_new(json, "instructions", json_array());
    VEC_EACH (instruction, instructions)
        json_array_append_new(json_at(json, "instructions", NULL), json_text(*instruction));
    return json;
}

static struct error *write_table(const struct listing *listing, enum list list, const char *path)
{
    int widths[2] = {(int)strlen("Module"), (int)strlen("Function")};
    VEC_EACH (facts, listing->functions) {
        widths[0] = MAX(widths[0], (int)MIN(strlen(text_base_name(facts->module)), NAME_WIDTH));
        widths[1] = MAX(widths[1], (int)MIN(strlen(facts->name), NAME_WIDTH));
    }
    struct output output;
    TRY(output_open_with_folders(&output, path));
    fprintf(output.file, "%14s %14s %14s %6s %7s %10s  %-*s %-*s %s\n", "StartAddress",
            "AddressRange", "#Instructions", "Ratio", "Linkage", "Visibility", widths[0], "Module",
            widths[1], "Function", "FunctionSignature");
    VEC_EACH (facts, listing->functions) {
        SCOPED_MEMORY char *line =
            !is_in(listing, list, facts)
                ? NULL
                : text_format("%#14" PRIx64 " %14" PRIu64 " %14" PRIu64
                              " %6.2f %7s %10s  %-*.*s %-*.*s %.*s",
                              facts->address, facts->bytes, facts->instructions,
                              (double)facts->bytes / (double)MAX(facts->instructions, 1),
                              facts->linkage, facts->visibility, widths[0], NAME_WIDTH,
                              text_base_name(facts->module), widths[1], NAME_WIDTH, facts->name,
                              NAME_WIDTH, facts->label);
        if (line)
            print_line(output.file, line);
    }
    return output_close(&output, NULL);
}

static struct error *write_list(const struct listing *listing, enum list list)
{
    static const char *const formats[] = {"json", "xml", "txt"};
    const struct flags *flags = listing->rules->flags;
    SCOPED_MEMORY char *key = text_format("%s_module_functions", list_names[list]);
    json_t *functions = json_array();
    SCOPED_JSON *root = json_pack("{s{s{so}}}", listing->invocation->settings.product->data_key,
                                  key, "module_functions", functions);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (flag_values(flags, "--print-format") ? !flag_lists(flags, "--print-format", formats[i])
                                                 : *formats[i] == 'x')
            continue;
        for (size_t j = 0, is_due = *formats[i] != 't' && !json_array_size(functions);
             is_due && j < listing->functions.count; j++)
            if (is_in(listing, list, &listing->functions.items[j]))
                json_array_append_new(functions, function_json(&listing->functions.items[j]));
        SCOPED_MEMORY char *path = path_of_output(listing->invocation, NULL, "instrumentation",
                                                  list_names[list], formats[i]);
        omni_log(listing->invocation, 0, "[exe] Outputting '%s'...", path);
        TRY(*formats[i] == 'j'   ? write_json_file(path, root)
            : *formats[i] == 'x' ? write_xml_file(path, root)
                                 : write_table(listing, list, path));
    }
    return NULL;
}

static void print_list(const struct listing *listing, enum list list, const char *form)
{
    SCOPED(strings_free) struct strings modules = {0};
    VEC_EACH (facts, listing->functions)
        if (is_in(listing, list, facts))
            strings_add(&modules, text_base_name(facts->module));
    VEC_EACH (module, modules.texts) {
        if (!text_after(form, "pair"))
            printf(text_equal(form, "modules") ? "[%s] [%s]\n" : "[%s] %s:\n", list_names[list],
                   *module);
        VEC_EACH (facts, listing->functions) {
            if (text_equal(form, "modules") ||
                !text_equal(text_base_name(facts->module), *module) || !is_in(listing, list, facts))
                continue;
            SCOPED_MEMORY char *lead = text_after(form, "pair") ? text_format("[%s] --> ", *module)
                                                                : text_copy("    "),
                               *line =
                                   text_format("[%s] %s[%s][%" PRIu64 "]", list_names[list], lead,
                                               strchr(form, '+') ? facts->label : facts->name,
                                               facts->instructions);
            print_line(stdout, line);
        }
    }
    fflush(stdout);
}

static struct error *log_decisions(const struct listing *listing)
{
    const char *log_name = flag_value(listing->rules->flags, "--log-file", 0);
    SCOPED_MEMORY char *stem = text_copy_part(
                           log_name ? log_name : "",
                           log_name ? strlen(log_name) -
                                          (text_ends_with(log_name, ".log") ? strlen(".log") : 0)
                                    : 0),
                       *path = path_of_output(listing->invocation, NULL, "instrumentation", stem,
                                              "log");
    struct output log = {0};
    if (log_name) {
        omni_log(listing->invocation, 0, "[exe] Opening %s", path);
        TRY(output_open_with_folders(&log, path));
    }
    SCOPED(strings_free) struct strings modules = {0};
    number_vec counts = {0};
    VEC_EACH (facts, listing->functions) {
        const char *action = facts->is_forced && facts->is_chosen ? "Forcing"
                             : facts->is_chosen                   ? "Instrumenting"
                             : strstr(facts->rule, "exclude")     ? "Excluding"
                                                                  : "Skipping";
        SCOPED_MEMORY char *line =
            text_format("[function][%s] %s :: '%s'...", action, facts->rule, facts->name);
        omni_log(listing->invocation, 2, "[exe] %s", line);
        if (log_name)
            print_line(log.file, line);
        size_t module = facts->is_chosen ? strings_add(&modules, text_base_name(facts->module)) : 0;
        VEC_REACH(counts, 2 * module + 1)[-1]++;
        counts.items[2 * module + 1] += facts->loops;
    }
    for (size_t module = 1; module <= modules.texts.count; module++) {
        omni_log(listing->invocation, 0, "[exe] %4" PRIu64 " instrumented funcs in %s",
                 counts.items[2 * module], strings_text(&modules, module));
        if (flag_is_on(listing->rules->flags, "--instrument-loops") && counts.items[2 * module + 1])
            omni_log(listing->invocation, 0, "[exe] %4" PRIu64 " instrumented loops in %s",
                     counts.items[2 * module + 1], strings_text(&modules, module));
    }
    if (!modules.texts.count && !listing->rules->takes_none)
        omni_log(listing->invocation, 0,
                 "[exe] No function is instrumented; -i 0 takes the small ones too");
    VEC_FREE(counts);
    return log_name ? output_close(&log, NULL) : NULL;
}

static struct error *make_and_write(struct listing *listing, const text_vec *binaries)
{
    const struct flags *flags = listing->rules->flags;
    TRY(list_binary(listing, binaries->items[0], true));
    for (size_t i = 1; i < binaries->count; i++)
        error_free(list_binary(listing, binaries->items[i], false));
    TRY(log_decisions(listing));
    if (listing->refused)
        omni_warn(listing->invocation,
                  "%zu of the chosen functions cannot be patched safely; excluded.json says why",
                  listing->refused);
    for (enum list list = 0; list < LISTS; list++) {
        SCOPED_MEMORY char *flag = text_format("--print-%s", list_names[list]);
        TRY(flag_check(flags, flag, "functions functions+ modules pair pair+"));
        if (list != COVERAGE || listing->rules->is_coverage)
            TRY(write_list(listing, list));
        if (flag_values(flags, flag))
            print_list(listing, list, flag_value(flags, flag, 0));
    }
    return NULL;
}

struct error *lists_write(struct omni_invocation *invocation, struct rules *rules,
                          const text_vec *binaries)
{
    struct listing listing = {.invocation = invocation, .rules = rules};
    SCOPED_MEMORY char *output_path = text_copy(omni_text(&invocation->settings, OMNI_OUTPUT_PATH));
    if (flag_values(rules->flags, "--print-dir"))
        omni_set(&invocation->settings, OMNI_OUTPUT_PATH,
                 flag_value(rules->flags, "--print-dir", 0));
    rules->listed = &listing.functions;
    struct error *error = make_and_write(&listing, binaries);
    rules->listed = NULL;
    omni_set(&invocation->settings, OMNI_OUTPUT_PATH, output_path);
    VEC_EACH (facts, listing.functions)
        function_facts_free(facts);
    VEC_FREE(listing.functions);
    return error;
}
