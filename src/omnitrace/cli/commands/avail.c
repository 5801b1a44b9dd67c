// omnitrace-avail: lists settings, components and counters, and writes config files.
#include <net/if.h>
#include <unistd.h>

#include "base/patterns.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/flags.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/export/documents.h"
#include "omnitrace/export/files.h"
#include "omnitrace/export/grid.h"
#include "omnitrace/settings/domains.h"
#include "recorder/metrics/counters.h"

// Where values begin in a generated config file: behind the longest name.
#define VALUE_COLUMN 50

// clang-format off
static const struct flag avail_flags[] = {
    HEADING("DEBUG"),
    SETS("--monochrome", 0, TRUTH, MONOCHROME),
    SETS("--debug", 0, TRUTH, DEBUG),
    FLAG("--verbose", 0, 1, "accepted, with no effect"),
    HEADING("INFO"),
    FLAG("-S --print-settings --settings", 0, TRUTH, "list the settings"),
    FLAG("-C --print-components --components", 0, TRUTH, "list the components"),
    FLAG("-H --print-hw-counters --hw-counters", 0, TRUTH, "list the counters"),
    FLAG("-a --all", 0, TRUTH, "all lists, with all columns"),
    FLAG("--advanced", 0, TRUTH, "the advanced settings too"),
    FLAG("--list-categories", 0, 0, "list the categories"),
    FLAG("--list-domains", 0, 0, "list the values of ROCM_DOMAINS"),
    FLAG("--list-operations", 1, 1, "say what this domain holds, and which settings filter it"),
    FLAG("--list-keys", 0, TRUTH, "list the keys that paths may hold"),
    FLAG("--expand-keys", 0, TRUTH, "show their values"),
    HEADING("FILTER"),
    FLAG("-A --available", 0, TRUTH, "leave out what has no effect here"),
    FLAG("-r --filter", 1, MANY, "only rows that match; with ~, that do not"),
    FLAG("-R --category-filter", 1, MANY, "the same by category"),
    FLAG("-i --ignore-case", 0, TRUTH, "in those patterns"),
    FLAG("-p --hl --highlight", 0, TRUTH, "accepted, with no effect"),
    FLAG("--alphabetical", 0, TRUTH, "sort by name"),
    HEADING("COLUMN"),
    FLAG("-b --brief", 0, TRUTH, "no values"),
    FLAG("-d --description", 0, TRUTH, "descriptions"),
    FLAG("-c --categories", 0, MANY, "categories, and only rows of those named"),
    FLAG("-s --string", 0, TRUTH, "the other names of components"),
    FLAG("-v --value", 0, TRUTH, "types"),
    FLAG("-f --filename", 0, TRUTH, "the files of components"),
    HEADING("DISPLAY"),
    FLAG("-w --column-width", 1, 1, "the widest cell"),
    FLAG("-W --max-total-width", 1, 1, "the widest table"),
    HEADING("OUTPUT"),
    FLAG("-G --generate-config", 0, 1, "write the settings to this file"),
    FLAG("-F --config-format", 1, 3, "any of txt, json and xml"),
    FLAG("--force", 0, TRUTH, "replace that file without asking"),
    FLAG("-O --output", 1, 1, "write the lists to this file"),
    FLAG("-t --tag", 1, 1, "the value of %tag%"),
    FLAG("-M --markdown", 0, TRUTH, "as Markdown"),
    FLAG("--csv", 0, TRUTH, "as CSV"),
    FLAG("--csv-separator", 0, 1, "instead of a comma"),
    {0},
};
// clang-format on

struct column_choice {
    const char *title, *flag; // the flag that shows it; "!" if it is shown unless --brief is given
};

struct listing {
    struct omni_invocation *invocation;
    const struct flags *flags;
    FILE *out;
    const char *kind; // goes before categories
    const struct column_choice *columns;
    struct grid grid;
};

// Any of the plain patterns must match, and none of those after a tilde.
static bool passes(const struct listing *listing, const text_vec *sources, const char *text)
{
    bool has_plain = false, matches_plain = false;
    for (size_t i = 0; sources && i < sources->count; i++) {
        bool negates = *sources->items[i] == '~';
        regex_t pattern;
        if (regcomp(&pattern, sources->items[i] + negates,
                    REG_EXTENDED | REG_NOSUB |
                        (flag_is_on(listing->flags, "-i") ? REG_ICASE : 0)) != 0)
            return false;
        bool matches = regexec(&pattern, text, 0, NULL, 0) == 0;
        regfree(&pattern);
        if (negates && matches)
            return false;
        has_plain |= !negates;
        matches_plain |= matches;
    }
    return !has_plain || matches_plain;
}

static bool is_wanted(const struct listing *listing, const char *text, const char *categories)
{
    const char *named;
    bool is_named = !flag_value(listing->flags, "-c", 0);
    for (size_t i = 0; (named = flag_value(listing->flags, "-c", i)); i++)
        is_named |= omni_list_has(categories, text_after(named, listing->kind)
                                                  ? text_after(named, listing->kind)
                                                  : named);
    return is_named && passes(listing, flag_values(listing->flags, "-r"), text) &&
           passes(listing, &listing->flags->operands, text) &&
           passes(listing, flag_values(listing->flags, "-R"), categories);
}

static bool is_shown(const struct listing *listing, const struct column_choice *column)
{
    if (!column->flag || flag_is_on(listing->flags, "--all"))
        return true;
    if (*column->flag == '!')
        return !flag_is_on(listing->flags, "--brief") &&
               !(text_equal(column->title, "AVAILABLE") &&
                 flag_is_on(listing->flags, "--available"));
    return text_equal(column->flag, "-c") ? flag_values(listing->flags, "-c") != NULL
                                          : flag_is_on(listing->flags, column->flag);
}

static void begin_table(struct listing *listing, const char *kind,
                        const struct column_choice *columns)
{
    listing->kind = kind;
    for (listing->columns = columns; columns->title; columns++)
        if (is_shown(listing, columns))
            grid_put(&listing->grid, "%s", columns->title);
    grid_end_heading(&listing->grid);
}

// NOLINTBEGIN(*CallAndMessage): there is a cell for each column
static void add_row(struct listing *listing, const char *const *cells, const char *categories)
{
    SCOPED_BUFFER(text);
    for (size_t i = 0; listing->columns[i].title; i++)
        if (is_shown(listing, &listing->columns[i]))
            buffer_print(&text, "%s%s", i ? " " : "", cells[i]);
    for (size_t i = 0, wanted = is_wanted(listing, buffer_text(&text), categories);
         wanted && listing->columns[i].title; i++)
        if (is_shown(listing, &listing->columns[i]))
            grid_put(&listing->grid, "%s", cells[i]);
}
// NOLINTEND(*CallAndMessage)

static int first_cell_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void end_table(struct listing *listing, bool is_sorted)
{
    const struct flags *flags = listing->flags;
    struct grid *grid = &listing->grid;
    const char *separator = flag_value(flags, "--csv-separator", 0),
               *width = flag_value(flags, "-w", 0), *total = flag_value(flags, "-W", 0);
    if (is_sorted || flag_is_on(flags, "--alphabetical"))
        qsort(grid->cells.items + grid->columns, grid->cells.count / grid->columns - 1,
              grid->columns * sizeof(char *), first_cell_order);
    if (flag_is_on(flags, "--csv"))
        grid_print_separated(listing->out, grid, separator ? separator : ",");
    else if (flag_is_on(flags, "--markdown"))
        grid_print_markdown(listing->out, grid);
    else
        grid_print(listing->out, grid, NULL,
                   width   ? strtoul(width, NULL, 10)
                   : total ? excess(strtoul(total, NULL, 10) / grid->columns, 3)
                           : 0);
    fputc('\n', listing->out);
    grid_free(grid);
}

static bool is_listed(const struct listing *listing, enum omni_key key)
{
    const struct flags *flags = listing->flags;
    const struct omni_settings *settings = &listing->invocation->settings;
    const char *categories = omni_table[key].categories;
    bool has_all = flag_is_on(flags, "--advanced") || flag_is_on(flags, "--all");
    // In a config file, the default of a retired switch would hold against ROCM_DOMAINS.
    if (settings->product->is_successor && omni_list_has(categories, "retired"))
        return settings->values[key] || (has_all && !flag_values(flags, "-G"));
    return omni_is_listed(settings, key) &&
           !(flag_is_on(flags, "--available") && omni_list_has(categories, "lacking")) &&
           (has_all || !omni_list_has(categories, "advanced") ||
            (settings->product->is_successor && flag_values(flags, "-r")));
}

static const char *description_of(const struct omni_setting *setting)
{
    return *setting->description ? setting->description : "accepted, with no effect";
}

static void list_settings(struct listing *listing)
{
    static const struct column_choice columns[] = {{"ENVIRONMENT VARIABLE"}, {"VALUE", "!"},
                                                   {"DATA TYPE", "-v"},      {"DESCRIPTION", "-d"},
                                                   {"CATEGORIES", "-c"},     {0}};
    begin_table(listing, "settings::", columns);
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        SCOPED_JSON *json = omni_json_setting(&listing->invocation->settings, key);
        const char *value = omni_text(&listing->invocation->settings, key);
        SCOPED_MEMORY char *expanded = flag_is_on(listing->flags, "--expand-keys")
                                           ? path_expand(listing->invocation, NULL, value)
                                           : text_copy(value);
        if (is_listed(listing, key))
            add_row(listing,
                    (const char *[]){json_string_value(json_at(json, "environ", NULL)), expanded,
                                     json_string_value(json_at(json, "data_type", NULL)),
                                     description_of(&omni_table[key]), omni_table[key].categories},
                    omni_table[key].categories);
    }
    end_table(listing, true);
}

static void list_components(struct listing *listing)
{
    static const struct column_choice columns[] = {
        {"COMPONENT"},      {"AVAILABLE", "!"},    {"VALUE_TYPE", "-v"}, {"STRING_IDS", "-s"},
        {"FILENAME", "-f"}, {"DESCRIPTION", "-d"}, {"CATEGORY", "-c"},   {0}};
    static const char *const categories[] = {"timing", "memory", "utilization", "counting"};
    begin_table(listing, "component::", columns);
    for (const struct component *component = components; component->ids; component++) {
        SCOPED_MEMORY char *id = component_id(component), *stem = component_stem(component);
        // Those that cannot be asked for are written whenever there is data.
        if (component->source == FROM_REGIONS || !flag_is_on(listing->flags, "--available"))
            add_row(listing,
                    (const char *[]){id, "true", "double", component->ids, stem,
                                     component->description, categories[component->unit]},
                    categories[component->unit]);
    }
    end_table(listing, false);
}

static void take_counter(void *listing, const char *name, const char *description)
{
    SCOPED(text_vec_free) text_vec names = omni_split(name, OMNI_LIST_SEPARATORS);
    VEC_EACH (one, names)
        add_row(listing, (const char *[]){*one, "CPU", "true", description}, "CPU");
}

static void list_counters(struct listing *listing)
{
    static const struct column_choice columns[] = {
        {"HARDWARE COUNTER"}, {"DEVICE", "!"}, {"AVAILABLE", "!"}, {"DESCRIPTION", "-d"}, {0}};
    begin_table(listing, "hw_counters::", columns);
    counters_list(take_counter, listing);
    static const char *const counts[] = {"rx:byte", "rx:packet", "tx:byte", "tx:packet"};
    struct if_nameindex *interfaces = if_nameindex();
    for (const struct if_nameindex *at = interfaces; at && at->if_name; at++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            SCOPED_MEMORY char *name = text_format("net:::%s:%s", at->if_name, counts[i]);
            take_counter(listing, name, "polled for the whole machine");
        }
    }
    if (interfaces)
        if_freenameindex(interfaces);
    end_table(listing, false);
}

static void list_domains(struct listing *listing)
{
    static const struct column_choice columns[] = {
        {"DOMAIN"}, {"AVAILABLE", "!"}, {"DESCRIPTION"}, {0}};
    begin_table(listing, "", columns);
    for (const struct omni_term *domain = omni_domains; domain->name; domain++)
        if (domain->description || !flag_is_on(listing->flags, "--available"))
            add_row(listing,
                    (const char *[]){domain->name, domain->description ? "true" : "false",
                                     domain->description ? domain->description : ""},
                    "");
    end_table(listing, false);
}

// kymo learns the names of a runtime's calls from that runtime, so it has no list of them.
static void describe_domain(struct listing *listing, const struct omni_term *domain)
{
    const struct omni_settings *settings = &listing->invocation->settings;
    SCOPED_MEMORY char *filter = text_format("ROCM_%s_OPERATIONS", domain->name);
    enum omni_key key = config_key(filter);
    fprintf(listing->out, "%s: %s\n", domain->name,
            domain->description ? domain->description : "kymo does not record it");
    if (key != OMNI_KEYS)
        fprintf(listing->out,
                "Its operations have the names that its regions have. These settings filter them:\n"
                "    %1$s%2$s\n    %1$s%2$s_EXCLUDE\n",
                settings->product->prefix, omni_name(settings, key));
}

static void list_keys(struct listing *listing)
{
    const struct column_choice columns[] = {{.title = "KEY"},
                                            {.title = "VALUE", .flag = "--expand-keys"},
                                            {.title = "DESCRIPTION"},
                                            {0}};
    fputs("Output Keys:\n", listing->out);
    begin_table(listing, "", columns);
    for (const struct path_key *key = path_keys; key->key; key++) {
        SCOPED_MEMORY char *shown = text_format(
                               flag_is_on(listing->flags, "--markdown") ? "`%s`" : "%s", key->key),
                           *value = path_expand(listing->invocation, NULL, key->key);
        add_row(listing, (const char *[]){shown, value, key->description}, "");
    }
    end_table(listing, false);
}

static void list_categories(FILE *out)
{
    SCOPED(strings_free) struct strings seen = {0};
    fputs("Categories:\n    component::timing\n    component::memory\n    component::utilization\n "
          "   component::counting\n    hw_counters::CPU\n",
          out);
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        SCOPED(text_vec_free) text_vec names = omni_split(omni_table[key].categories, " ");
        VEC_EACH (name, names)
            strings_add(&seen, text_equal(*name, "unlisted") ? NULL : *name);
    }
    VEC_EACH (name, seen.texts)
        fprintf(out, "    settings::%s\n", *name);
}

static struct error *write_text_config(const struct listing *listing, const char *path,
                                       const json_t *settings)
{
    struct output output;
    TRY(output_open_with_folders(&output, path));
    fprintf(output.file, "# Settings for %s, written by kymo.\n\n",
            listing->invocation->settings.product->name);
    const char *name;
    json_t *setting;
    json_object_foreach((json_t *)settings, name, setting)
    {
        enum omni_key key = config_key(name);
        if (flag_is_on(listing->flags, "--all") || flag_is_on(listing->flags, "-d"))
            fprintf(output.file, "\n# %s\n", description_of(&omni_table[key]));
        const char *value =
            key == OMNI_CONFIG_FILE ? "" : omni_text(&listing->invocation->settings, key);
        fprintf(output.file, "%-*s =%s%s\n", VALUE_COLUMN, name, *value ? " " : "", value);
    }
    return output_close(&output, NULL);
}

static struct error *ask_to_replace(const struct listing *listing, const char *path)
{
    if (flag_is_on(listing->flags, "--force") || access(path, F_OK) < 0)
        return NULL;
    fprintf(stderr, "%s exists. Replace it? [y/N] ", path);
    char answer[16] = "";
    return fgets(answer, sizeof answer, stdin) && (*answer | ' ') == 'y'
               ? NULL
               : error_new("%s is left as it is; --force replaces it", path);
}

static struct error *write_configs(struct listing *listing)
{
    static const char *const formats[][3] = {
        {"json", ".json", "JSON"}, {"xml", ".xml", "XML"}, {"txt", ".cfg", "text"}};
    const struct omni_product *product = listing->invocation->settings.product;
    const char *named = flag_value(listing->flags, "-G", 0);
    SCOPED_MEMORY char *stem = named ? path_expand(listing->invocation, NULL, named)
                                     : text_format("%s-config", product->name);
    char *dot = strrchr(text_base_name(stem), '.');
    SCOPED_MEMORY char *ending =
        text_copy(dot && omni_list_has(".cfg .txt .json .xml", dot) ? dot : "");
    stem[strlen(stem) - strlen(ending)] = '\0';
    json_t *settings = json_object();
    SCOPED_JSON *root = json_pack("{s{so}}", product->config_key, "settings", settings);
    listing->kind = "settings::";
    omni_set(&listing->invocation->settings, OMNI_CONFIG_FILE, NULL);
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        SCOPED_JSON *setting = omni_json_setting(&listing->invocation->settings, key);
        const char *name = json_string_value(json_at(setting, "environ", NULL));
        if (is_listed(listing, key) && is_wanted(listing, name, omni_table[key].categories))
            json_object_set(settings, name, setting);
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        bool is_text = *formats[i][0] == 't',
             is_by_ending =
                 is_text ? !omni_list_has(".json .xml", ending) : text_equal(ending, formats[i][1]);
        if (flag_values(listing->flags, "-F") ? !flag_lists(listing->flags, "-F", formats[i][0])
                                              : !is_by_ending)
            continue;
        SCOPED_MEMORY char *path =
            text_format("%s%s", stem, is_by_ending && *ending ? ending : formats[i][1]);
        TRY(ask_to_replace(listing, path));
        printf("[%s-avail] Outputting %s configuration file '%s'...\n", product->name,
               formats[i][2], path);
        TRY(is_text ? write_text_config(listing, path, settings)
            : i     ? write_xml_file(path, root)
                    : write_json_file(path, root));
    }
    return NULL;
}

static void print_lists(struct listing *listing)
{
    const struct flags *flags = listing->flags;
    bool has_all = flag_is_on(flags, "--all");
    if (flag_values(flags, "--list-categories")) {
        list_categories(listing->out);
    } else if (flag_values(flags, "--list-domains")) {
        list_domains(listing);
    } else if (flag_values(flags, "--list-operations")) {
        describe_domain(listing,
                        omni_term_find(omni_domains, flag_value(flags, "--list-operations", 0)));
    } else if (flag_is_on(flags, "--list-keys")) {
        list_keys(listing);
    } else {
        if (has_all || flag_is_on(flags, "-C"))
            list_components(listing);
        if (has_all || flag_is_on(flags, "-S") ||
            !(flag_is_on(flags, "-C") || flag_is_on(flags, "-H")))
            list_settings(listing);
        if (has_all || flag_is_on(flags, "-H"))
            list_counters(listing);
    }
}

struct error *omni_command_avail(struct omni_invocation *invocation)
{
    SCOPED(flags_free) struct flags flags = {.known = {.tables = {avail_flags}}};
    TRY(flags_parse(&flags, invocation));
    if (flags.is_done)
        return NULL;
    TRY(flag_check(&flags, "-F", "txt json xml"));
    const char *domain = flag_value(&flags, "--list-operations", 0);
    if (domain && !omni_term_find(omni_domains, domain))
        return error_usage("there is no domain '%.60s'; --list-domains names them", domain);
    if (flag_is_on(&flags, "--csv") && flag_is_on(&flags, "--markdown"))
        return error_usage("--csv and --markdown exclude each other");
    const text_vec *filters[] = {flag_values(&flags, "-r"), flag_values(&flags, "-R"),
                                 &flags.operands};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        SCOPED(patterns_free) patterns checked = {0};
        TRY(filters[i] ? patterns_compile(&checked, filters[i]) : NULL);
    }
    if (flag_values(&flags, "--tag"))
        VEC_PUSH(invocation->command, text_copy(flag_value(&flags, "--tag", 0)));
    TRY(config_load(invocation, ""));
    struct listing listing = {.invocation = invocation, .flags = &flags};
    if (flag_values(&flags, "-G"))
        return write_configs(&listing);
    struct output output;
    TRY(output_open_with_folders(&output,
                                 flag_values(&flags, "-O") ? flag_value(&flags, "-O", 0) : "-"));
    listing.out = output.file;
    print_lists(&listing);
    return output_close(&output, NULL);
}
