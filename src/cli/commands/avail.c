#include <unistd.h>

#include "base/files.h"
#include "base/patterns.h"
#include "cli/commands.h"
#include "export/text/print.h"
#include "recorder/metrics/counters.h"

static struct error *write_config(const struct settings *settings)
{
    const char *path = settings->write_config;
    if (access(path, F_OK) == 0 && strncmp(path, "/dev/", strlen("/dev/")) != 0)
        return error_usage("%s exists; remove it, or choose another file", path);
    SCOPED_BUFFER(text);
    settings_write(settings, true, &text);
    struct output output;
    TRY(output_open(&output, path, 0666));
    fputs(buffer_text(&text), output.file);
    return output_close(&output, NULL);
}

struct counter_listing {
    struct table table;
    const patterns *wanted;
};

static void take_counter(void *context, const char *name, const char *description)
{
    struct counter_listing *listing = context;
    if (listing->wanted->count && !patterns_match(listing->wanted, name))
        return;
    table_add_row(&listing->table, 0);
    table_put_text(&listing->table, name);
    table_put_text(&listing->table, description);
}

static void print_counters(table_printer *print, const patterns *wanted)
{
    struct counter_listing listing = {.wanted = wanted};
    TABLE_COLUMNS(&listing.table, {.name = "counter", .type = VALUE_TEXT},
                  {.name = "description", .type = VALUE_TEXT, .role = COLUMN_LABEL});
    counters_list(take_counter, &listing);
    print(stdout, &listing.table, (struct print_options){0});
    table_free(&listing.table);
    const char *problem = counters_hardware_problem();
    if (problem && print == print_text)
        printf("There are no hardware counters: %s.\n", problem);
}

struct error *command_avail(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    if (*settings->write_config)
        return write_config(settings);
    table_printer *print;
    TRY(printer_find(settings->format, &print));
    SCOPED(patterns_free) patterns wanted = {0};
    TRY(patterns_compile(&wanted, &invocation->line.operands));
    if (settings->list_counters) {
        print_counters(print, &wanted);
        return NULL;
    }

    SCOPED(table_free) struct table table = {0};
    TABLE_COLUMNS(&table, {.name = "name", .type = VALUE_TEXT},
                  {.name = "variable", .type = VALUE_TEXT}, {.name = "value", .type = VALUE_TEXT},
                  {.name = "default", .type = VALUE_TEXT, .role = COLUMN_MINOR},
                  {.name = "takes", .type = VALUE_TEXT, .role = COLUMN_MINOR},
                  {.name = "description", .type = VALUE_TEXT, .role = COLUMN_LABEL});
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        SCOPED_MEMORY char *variable = setting_variable(setting);
        if (setting->scope & FLAG_ONLY ||
            (wanted.count && !patterns_match(&wanted, setting->name) &&
             !patterns_match(&wanted, variable)))
            continue;
        SCOPED_BUFFER(value);
        setting_print(settings, setting, &value);
        const char *const texts[] = {setting->name,       variable,
                                     buffer_text(&value), setting->default_value,
                                     setting->value_name, setting->description};
        table_add_row(&table, 0);
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            table_put_text(&table, texts[i]);
    }
    if (!table.rows.count)
        return error_new("no setting matches");
    print(stdout, &table, (struct print_options){0});
    if (print == print_text && !wanted.count) {
        putchar('\n');
        print_counters(print, &wanted);
    }
    return NULL;
}
