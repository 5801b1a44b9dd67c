#include "cli/manual.h"

#include "analysis/views/views.h"
#include "cli/commands.h"
#include "export/exporters.h"

#define COMMAND_ROW(name, scope, runs_operands, usage, description) \
    {#name, usage, description, scope},
static const struct {
    const char *name, *usage, *description;
    unsigned scope;
} commands[] = {COMMANDS(COMMAND_ROW)};

static void print_roff(const char *text)
{
    for (; *text; text++)
        printf(*text == '-' ? "\\-" : *text == '\\' ? "\\e" : "%c", *text);
}

static void print_entry(const char *term, const char *rest, const char *description)
{
    printf(".TP\n\\fB");
    print_roff(term);
    printf("\\fR ");
    print_roff(rest);
    printf("\n\\&");
    print_roff(description);
    putchar('\n');
}

static void print_option(const struct setting *setting)
{
    SCOPED_MEMORY char *term =
        text_format("%s%s%s--%s", *setting->short_flag ? "-" : "", setting->short_flag,
                    *setting->short_flag ? ", " : "", setting->name);
    SCOPED_BUFFER(text);
    buffer_print(&text, "%s%s%s. For:", setting->description,
                 *setting->default_value ? ". Default: " : "", setting->default_value);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].scope & setting->scope)
            buffer_print(&text, " %s", commands[i].name);
    print_entry(term, setting->value_name, buffer_text(&text));
}

void manual_print_page(void)
{
    printf(".TH KYMO 1 \"\" \"kymo %s\"\n", KYMO_VERSION);
    puts(
        ".SH NAME\nkymo \\- profile and trace programs as they are, with no rebuild\n.SH COMMANDS");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        SCOPED_MEMORY char *term = text_format("kymo %s", commands[i].name);
        print_entry(term, commands[i].usage, commands[i].description);
    }
    puts(".SH OPTIONS\nAn option \\-\\-foo\\-bar of a recording is also the variable KYMO_FOO_BAR, "
         "and foo\\-bar in a config file.");
    for (size_t i = 0; i < SETTING_TOTAL; i++)
        print_option(&setting_table[i]);
    puts(".SH VIEWS");
    for (const struct view *view = views; view->name; view++)
        print_entry(view->name, "", view->description);
    puts(".SH EXPORT FORMATS");
    for (const struct exporter *exporter = exporters; exporter->name; exporter++)
        print_entry(exporter->name, "", exporter->description);
    puts(".SH SEE ALSO\nThe whole manual is in share/doc/kymo.");
}

static void print_value_cases(void)
{
    printf("    *:--view) words='");
    for (const struct view *view = views; view->name; view++)
        printf("%s ", view->name);
    printf("' ;;\n    export:--format | *:--export) words='");
    for (const struct exporter *exporter = exporters; exporter->name; exporter++)
        printf("%s ", exporter->name);
    puts("' ;;\n    *:--format) words='text csv json' ;;");
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        if (setting->type != SETTING_CHOICE)
            continue;
        printf("    *:--%s) words='", setting->name);
        for (const char *at = setting->value_name; *at; at++)
            putchar(*at == '|' ? ' ' : *at);
        puts("' ;;");
    }
}

// What it has no words for, bash completes as a file.
void manual_print_completion(void)
{
    puts("_kymo() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n    [[ \" "
         "${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]] && return");
    printf("    ((COMP_CWORD == 1)) && words='");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("%s ", commands[i].name);
    puts("'\n    case ${COMP_WORDS[1]}:$word in");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("    %s:-*) words='--help", commands[i].name);
        for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
             setting++)
            if (setting->scope & commands[i].scope)
                printf(" --%s", setting->name);
        puts("' ;;");
    }
    puts("    esac\n    case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD - 1]} in");
    print_value_cases();
    puts("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\ncomplete "
         "-o default -F _kymo kymo");
}
