#include "base/patterns.h"

struct error *patterns_compile(patterns *compiled, const text_vec *sources)
{
    VEC_EACH (source, *sources) {
        regex_t pattern;
        int status = regcomp(&pattern, *source, REG_EXTENDED | REG_NOSUB);
        if (status) {
            char cause[200];
            regerror(status, &pattern, cause, sizeof cause);
            return error_usage("'%s' is not a valid regular expression: %s", *source, cause);
        }
        VEC_PUSH(*compiled, pattern);
    }
    return NULL;
}

bool patterns_match(const patterns *compiled, const char *text)
{
    VEC_EACH (pattern, *compiled)
        if (text && regexec(pattern, text, 0, NULL, 0) == 0)
            return true;
    return false;
}

void patterns_free(patterns *compiled)
{
    VEC_EACH (pattern, *compiled)
        regfree(pattern);
    VEC_FREE(*compiled);
}
