#include "analysis/gpu/kernel_names.h"

#include <ctype.h>
#include <string.h>

#include "bare/text.h"
#include "base/buffer.h"

// What fits beside the summary's other columns.
#define MOST_WHOLE_BYTES 72

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static bool is_among(const char *words, const char *word, size_t length)
{
    for (; *words; words += MAX(word_length(words), 1))
        if (word_length(words) == length && memcmp(words, word, length) == 0)
            return true;
    return false;
}

static bool tells_little(const char *word, size_t length)
{
    return isdigit((unsigned char)*word) || text_after(word + length, "::") ||
           is_among("bool char short int long unsigned float double void const true false operator",
                    word, length);
}

char *kernel_name_in_brief(const char *name)
{
    if (strlen(name) <= MOST_WHOLE_BYTES || !strchr(name, '<'))
        return text_copy(name);
    SCOPED_BUFFER(brief);
    size_t words = 0;
    int depth = 0; // in parameters and lambdas
    for (const char *at = name; *at; at += MAX(word_length(at), 1)) {
        size_t length = word_length(at);
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (depth || !length || tells_little(at, length) ||
            is_among(buffer_text(&brief), at, length))
            continue;
        buffer_print(&brief, "%s%.*s", words > 1 ? ", " : words ? "<" : "", (int)length, at);
        words++;
    }
    return words > 1 ? text_format("%s>", buffer_text(&brief)) : text_copy(name);
}
