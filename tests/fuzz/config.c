// Reads the input as kymo's config file, and as Omnitrace's in each of its formats.
#include "omnitrace/cli/config.h"

#include "fuzz.h"
#include "omnitrace/cli/paths.h"
#include "settings/config_text.h"
#include "settings/sources.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"input.cfg", "input.json", "input.xml"};
    SCOPED_MEMORY char *text = NULL;
    error_free(config_text_decode((struct bytes){data, size}, "input", &text));
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    // libc's regcomp takes any time and memory that a pattern asks for.
    if (!strpbrk(text, "{*+") || *text == '{')
        error_free(settings_load_text(&settings, text, "input"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SCOPED(omni_invocation_free) struct omni_invocation invocation;
        omni_invocation_begin(&invocation, omni_products);
        SCOPED(omni_settings_free) struct omni_settings found = {.product = omni_products};
        SCOPED(config_reader_free)
        struct config_reader reader = {
            .invocation = &invocation, .settings = &found, .is_strict = true};
        error_free(config_read_text(&reader, names[i], text));
        free(path_expand(&invocation, NULL, omni_text(&found, OMNI_OUTPUT_PATH)));
    }
    return 0;
}
