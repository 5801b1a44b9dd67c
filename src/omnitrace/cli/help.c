#include "omnitrace/cli/help.h"

#include <ctype.h>

#define LINE_WIDTH 100
#define FLAG_WIDTH 38
#define TOPIC_WIDTH 13

// A topic has the flags under some headings, single flags, and the settings of some categories.
// clang-format off
static const struct topic {
    const char *name, *summary, *headings, *flags, *categories, *related;
} topics[] = {
    {"preset", "presets, domains, and saving settings", "PRESET|DOMAIN|EXPORT", "", "", "general output"},
    {"general", "the output folder, config files, time windows and ranks", "GENERAL", "", "", "preset output"},
    {"output", "which files are written", "OUTPUT FORMAT", "--output --trace --profile", "rocpd", "tracing profiling"},
    {"tracing", "the timeline", "TRACING", "", "perfetto", "rocm backend output"},
    {"profiling", "tables of regions", "PROFILE", "--profile --flat-profile", "component data_layout", "sampling output"},
    {"sampling", "samples of call stacks", "SAMPLING", "--sample --cpu", "sampling", "process counters"},
    {"process", "polls of the host and its devices", "HOST/DEVICE (PROCESS SAMPLING)", "--host --device", "process_sampling", "gpu sampling"},
    {"counters", "hardware counters", "HARDWARE COUNTER", "", "hardware_counters", "gpu cpu"},
    {"backend", "which libraries are traced", "BACKEND", "", "backend parallelism", "parallel rocm"},
    {"execution", "launchers", "EXECUTION", "", "", "general"},
    {"debug", "messages", "DEBUG", "", "debugging", "misc"},
    {"misc", "inlined frames, and HSA's interrupts", "MISCELLANEOUS", "", "", "debug general"},
    {"gpu", "a GPU's sensors and counters", "",
     "--gpu --device --gpus --process-freq --process-wait --process-duration --gpu-events --ai-nics --use-amd-smi --amd-smi-metrics",
     "", "rocm process counters"},
    {"cpu", "a CPU's samples, metrics and counters", "",
     "--cpu --host --sample --sampling-freq --sampling-wait --sampling-duration --tids --sample-cputime --sample-realtime "
     "--sample-overflow --cpus --cpu-events --cpu-metrics", "", "sampling process counters"},
    {"rocm", "a GPU's calls, kernels and copies", "", "--rocm --trace --hsa-interrupt --selected-regions --gpus --ai-nics", "rocm", "gpu tracing parallel"},
    {"parallel", "MPI, OpenMP, Kokkos, RCCL, OpenSHMEM and UCX", "", "--parallel --include --exclude --use-rcclp", "mpi ompt kokkos shmem ucx", "backend rocm"},
};
// clang-format on

// Prints the words of `text` behind a lead, and from that column on in further lines.
static void print_wrapped(const char *lead, int column, const char *text)
{
    int used = printf("%s", lead);
    if (used >= column)
        used = printf("\n") - 1;
    bool is_first = true;
    for (int size; *(text += strspn(text, " ")); text += size, is_first = false) {
        size = (int)strcspn(text, " ");
        if (!is_first && used + 1 + size > LINE_WIDTH)
            used = printf("\n") - 1;
        used += printf("%*s%.*s", MAX(column - used, 1), "", size, text);
    }
    putchar('\n');
}

static void print_flag(const struct flag *flag)
{
    SCOPED_BUFFER(usage);
    for (const char *at = flag->names; *at; at++)
        buffer_print(&usage, "%s%s%c", at == flag->names ? "  " : "", *at == ' ' ? "," : "", *at);
    buffer_print(&usage, "%s%s",
                 flag->most == TRUTH ? " [BOOL]"
                 : flag->least       ? " VALUE"
                 : flag->most        ? " [VALUE]"
                                     : "",
                 flag->most > 1 ? "..." : "");
    const char *help = flag->help ? flag->help : omni_table[flag->setting].description;
    SCOPED_MEMORY char *text =
        !*help ? text_copy("accepted, with no effect")
               : text_format("%s%s",
                             !flag->help &&
                                     omni_list_has(omni_table[flag->setting].categories, "lacking")
                                 ? "no effect: "
                                 : "",
                             help);
    print_wrapped(buffer_text(&usage), FLAG_WIDTH, text);
}

static bool lists_any(const char *list, const char *words)
{
    SCOPED(text_vec_free) text_vec wanted = omni_split(words, " ");
    VEC_EACH (word, wanted)
        if (omni_list_has(list, *word))
            return true;
    return false;
}

static bool has_heading(const struct topic *topic, const char *heading)
{
    SCOPED(text_vec_free) text_vec headings = omni_split(topic->headings, "|");
    VEC_EACH (own, headings)
        if (text_equal(*own, heading))
            return true;
    return false;
}

// Each heading is printed once, with its flags from all tables. Without a topic, all are printed.
static void print_flags(const struct flag_tables *tables, const struct topic *topic)
{
    SCOPED(strings_free) struct strings headings = {0};
    EACH_FLAG(entry, tables)
    if (!entry->names)
        strings_add(&headings, entry->help);
    VEC_EACH (heading, headings.texts) {
        bool is_under = false, has_begun = false;
        EACH_FLAG(entry, tables)
        {
            is_under = entry->names ? is_under : text_equal(entry->help, *heading);
            if (!entry->names || !is_under ||
                (topic && !has_heading(topic, *heading) && !lists_any(topic->flags, entry->names)))
                continue;
            if (!EXCHANGE(has_begun, true))
                printf("\n[%s OPTIONS]\n", *heading);
            print_flag(entry);
        }
    }
}

// The settings that have no flag of their own name in the tables.
static void print_settings(const struct flag_tables *tables, const struct omni_settings *settings,
                           const struct topic *topic)
{
    bool has_begun = false;
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        SCOPED_MEMORY char *name = text_format("--%s", omni_name(settings, key));
        for (char *at = name; *at; at++)
            *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
        bool is_switch = omni_table[key].type == OMNI_TYPE_BOOL;
        if (!omni_is_listed(settings, key) || flag_find(tables, name) ||
            (topic && (omni_list_has(omni_table[key].categories, "retired") ||
                       !(lists_any(omni_table[key].categories, topic->categories) ||
                         omni_list_has(topic->flags, name)))))
            continue;
        if (!EXCHANGE(has_begun, true))
            puts("\n[SETTINGS AS OPTIONS]");
        print_flag(&(struct flag){
            .names = name, .least = !is_switch, .most = is_switch ? TRUTH : 1, .setting = key});
    }
}

// The first topic in full, and the names of the flags under the others.
static void print_summary(const struct flag_tables *tables)
{
    print_flags(tables, topics);
    puts("\nTopics, for --help=TOPIC:");
    print_wrapped("  all", TOPIC_WIDTH, "every option and setting");
    for (const struct topic *topic = topics; topic < topics + COUNT_OF(topics); topic++) {
        SCOPED_BUFFER(text);
        buffer_print(&text, "%s", topic->summary);
        bool is_under = false, has_begun = false;
        EACH_FLAG(entry, tables)
        {
            is_under = entry->names ? is_under : topic != topics && has_heading(topic, entry->help);
            if (entry->names && is_under)
                buffer_print(&text, "%s %s", EXCHANGE(has_begun, true) ? "" : ":",
                             flag_long_name(entry));
        }
        SCOPED_MEMORY char *lead = text_format("  %s", topic->name);
        if (has_begun || *topic->flags || topic == topics)
            print_wrapped(lead, TOPIC_WIDTH, buffer_text(&text));
    }
}

static struct error *print_topic(const struct flag_tables *tables,
                                 const struct omni_invocation *invocation, const char *name)
{
    SCOPED_BUFFER(names);
    for (const struct topic *topic = topics; topic < topics + COUNT_OF(topics); topic++) {
        buffer_print(&names, " %s", topic->name);
        if (!text_equal(topic->name, name))
            continue;
        printf("%s-%s --help=%s: %s\n", invocation->settings.product->name, invocation->tool, name,
               topic->summary);
        print_flags(tables, topic);
        print_settings(tables, &invocation->settings, topic);
        printf("\nSee also the topics: %s\n", topic->related);
        return NULL;
    }
    return error_usage("there is no help topic '%.60s'; the topics are: all%s", name,
                       buffer_text(&names));
}

struct error *help_print(const struct flag_tables *tables, const struct omni_invocation *invocation,
                         const char *topic)
{
    const struct omni_product *product = invocation->settings.product;
    if (tables->has_topics && topic && !text_equal(topic, "all"))
        return print_topic(tables, invocation, topic);
#define DESCRIPTION(suffix, function, description) \
    text_equal(invocation->tool, suffix) ? (description):
    printf("[%s-%s] Usage: %s-%s [OPTIONS]%s\n\n%s\n", product->name, invocation->tool,
           product->name, invocation->tool, tables->takes_command ? " -- COMMAND..." : "",
           OMNI_TOOLS(DESCRIPTION) "");
    if (tables->has_topics && !topic)
        print_summary(tables);
    else
        print_flags(tables, NULL);
    if (tables->has_topics && topic)
        print_settings(tables, &invocation->settings, NULL);
    if (tables->takes_settings)
        printf("\nAny setting %sFOO_BAR is also the option --foo-bar.\n", product->prefix);
    return NULL;
}
