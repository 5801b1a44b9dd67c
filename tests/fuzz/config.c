// Reads the input as kymo's config file, and as Omnitrace's in each of its formats.
#include "cli/compat/config.h"

#include "cli/compat/paths.h"
#include "fuzz.h"
#include "settings/config_text.h"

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
        SCOPED(job_free) struct job job;
        job_begin(&job, omni_brands);
        SCOPED(omni_settings_free) struct omni_settings found = {omni_brands};
        SCOPED(config_reader_free) struct config_reader reader = {&job, &found, true};
        error_free(config_read_text(&reader, names[i], text));
        free(path_expand(&job, NULL, omni_text(&found, OMNI_OUTPUT_PATH)));
    }
    return 0;
}
