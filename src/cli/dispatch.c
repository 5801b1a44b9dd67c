// Finds the subcommand, loads its settings, and prints the help.
#include "analysis/views/views.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/manual.h"
#include "export/exporters.h"

// The layout of the help, which keeps most of its lines within 100 columns.
#define FLAG_WIDTH 33
#define HELP_WIDTH 100

struct command {
    const char *name;
    unsigned scope;
    bool runs_operands;
    const char *usage, *description;
    struct error *(*run)(struct invocation *invocation);
};

#define COMMAND_ENTRY(name, ...) {#name, __VA_ARGS__, command_##name},
static const struct command commands[] = {COMMANDS(COMMAND_ENTRY)};

static void print_overview(FILE *out)
{
    fputs("kymo profiles and traces programs as they are, with no rebuild.\n\nusage: kymo COMMAND "
          "[OPTIONS]\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].description);
    fputs("\nTry: kymo run -- ./app\nkymo COMMAND --help lists a command's options.\n", out);
}

static void print_option(const struct command *command, const struct setting *setting)
{
    SCOPED_MEMORY char *flag =
        text_format("%s%s%s--%s %s", *setting->short_flag ? "-" : "", setting->short_flag,
                    *setting->short_flag ? ", " : "", setting->name, setting->value_name);
    bool has_default = *setting->default_value && strcmp(setting->default_value, "0") != 0 &&
                       strcmp(setting->default_value, "false") != 0;
    bool is_file = strcmp(setting->name, "output") == 0 && !(command->scope & FOR_RECORDING);
    printf("  %-*s %s%s%s%s\n", FLAG_WIDTH - 3, flag,
           is_file ? "the file to write" : setting->description, has_default ? " [" : "",
           has_default ? setting->default_value : "", has_default ? "]" : "");
}

static void print_help(const struct command *command, bool full)
{
    printf("usage: kymo %s %s\n%s\n\n", command->name, command->usage, command->description);
    size_t hidden = 0;
    unsigned own = command->scope & FOR_EXPERIMENTING ? FOR_EXPERIMENTING : command->scope;
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        if (setting->scope & command->scope &&
            (full || (setting->scope & COMMON && setting->scope & own)))
            print_option(command, setting);
        else
            hidden += (setting->scope & command->scope) != 0;
    }
    if (hidden)
        printf("  %-*s list %zu more options\n", FLAG_WIDTH - 3, "--help-all", hidden);
    if (command->scope == FOR_REPORTING) {
        fputs("\nformats: text csv json\n", stdout);
        int column = printf("views:  ");
        for (const struct view *view = views; view->name; view++) {
            if ((size_t)column + strlen(view->name) >= HELP_WIDTH)
                column = printf("\n        ") - 1;
            column += printf(" %s", view->name);
        }
        putchar('\n');
    }
    for (const struct exporter *exporter = exporters;
         command->scope == FOR_EXPORTING && exporter->name; exporter++)
        printf("%s  %-10s %s\n", exporter == exporters ? "formats:\n" : "", exporter->name,
               exporter->description);
}

static struct error *run_command(const struct command *command, char **arguments, int *status)
{
    struct invocation invocation = {.line = {.scope = command->scope,
                                             .runs_operands = command->runs_operands,
                                             .arguments = arguments}};
    struct error *error = invocation_load(&invocation, "");
    if (!error && invocation.line.wants_help)
        print_help(command, invocation.line.wants_full_help);
    else if (!error)
        error = command->run(&invocation);
    *status = invocation.status;
    invocation_free(&invocation);
    return error;
}

struct error *cli_dispatch(char **arguments, int *status)
{
    const char *word = *arguments;
    if (word && strcmp(word, "help") == 0 && arguments[1])
        return cli_dispatch((char *[]){arguments[1], "--help", NULL}, status);
    if (!word || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ||
        strcmp(word, "help") == 0) {
        print_overview(word ? stdout : stderr);
        *status = word ? 0 : STATUS_USAGE;
        return NULL;
    }
    if (strcmp(word, "--version") == 0) {
        puts("kymo " KYMO_VERSION);
        return NULL;
    }
    if (strcmp(word, "--man") == 0 || strcmp(word, "--completion") == 0) {
        (word[2] == 'm' ? manual_print_page : manual_print_completion)();
        return NULL;
    }

    struct nearest nearest = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return run_command(&commands[i], arguments + 1, status);
        nearest_consider(&nearest, commands[i].name);
    }
    nearest_consider(&nearest, "--version");
    nearest_consider(&nearest, "--help");
    return error_unknown("command", &nearest,
                         "kymo --help lists them. To profile a program: kymo run -- PROGRAM");
}
