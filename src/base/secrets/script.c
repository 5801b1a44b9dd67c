// Splits a script into words as a shell does, but expands nothing.
#include "base/secrets/scan.h"

// Each shell inside another reads the text once more. Whatever is deeper is hidden whole.
#define MOST_DEPTH 8

// Words with a zero behind each. An operator is a word too.
struct split {
    const struct word *script;
    struct buffer text;
    id_vec places;
    bool is_in_word;
};

static void split_add(struct split *split, char c, const char *source)
{
    VEC_PUSH(split->text, (uint8_t)c);
    VEC_PUSH(split->places, split->script->places[source - split->script->text]);
    split->is_in_word = c;
}

static void split_end_word(struct split *split, const char *source)
{
    if (split->is_in_word)
        split_add(split, '\0', source);
}

// Scans the command in $(...), <(...) or backquotes by itself, so that the command around it goes
// on. Gives the substitution's last byte.
static const char *split_substitution(struct split *split, const char *from, unsigned depth)
{
    const struct word *script = split->script;
    bool has_backquotes = *from == '`';
    const char *inside = from + (has_backquotes ? 1 : 2), *close = inside;
    for (size_t open = 1; close < script->end; close++) {
        open += !has_backquotes && *close == '(';
        if (*close == (has_backquotes ? '`' : ')') && !--open)
            break;
    }
    scan_script(&(struct word){.text = inside,
                               .end = close,
                               .places = script->places + (inside - script->text),
                               .hidden = script->hidden},
                depth + 1);
    const char *last = MIN(close, script->end - 1);
    for (; from <= last; from++)
        split_add(split, *SUBSTITUTED, from);
    return last;
}

// What separates words and is left out: spaces, the punctuation of a call's arguments or of a JSON
// list, and all of a redirection such as 2>&1 or &> but its arrow and its target.
static bool is_separator(const struct split *split, char before, char c, char after)
{
    return is_one_of(c, " \t\r") ||
           (c == ',' &&
            (after == ' ' || (is_one_of(before, QUOTES) && is_one_of(after, QUOTES)))) ||
           (c == '[' && is_one_of(after, QUOTES)) || (c == ']' && is_one_of(before, QUOTES)) ||
           (is_one_of(c, "&|") && is_one_of(before, "<>")) ||
           (after == '>' && (c == '&' || (isdigit((unsigned char)c) && !split->is_in_word)));
}

static void split_script(struct split *split, unsigned depth)
{
    const struct word *script = split->script;
    char quote = 0;
    for (const char *at = script->text; at < script->end; at++) {
        char before = (char)(at > script->text ? at[-1] : '\0'),
             after = (char)(at + 1 < script->end ? at[1] : '\0');
        if (*at == '\\' && after && quote != '\'' && (!quote || is_one_of(after, "\"\\$`\n"))) {
            if (*++at != '\n')
                split_add(split, *at, at);
        } else if (quote ? *at == quote : *at == '\'' || *at == '"') {
            quote = (char)(quote ? '\0' : *at);
            split->is_in_word = true;
        } else if (!quote && (*at == '`' || (is_one_of(*at, "$<>") && after == '('))) {
            at = split_substitution(split, at, depth);
        } else if (!quote && is_separator(split, before, *at, after)) {
            split_end_word(split, at);
        } else if (!quote && is_one_of(*at, SHELL_OPERATORS)) {
            split_end_word(split, at);
            split_add(split, *at, at);
            split_end_word(split, at);
        } else {
            split_add(split, *at, at);
        }
    }
    split_end_word(split, script->end);
}

void scan_script(const struct word *script, unsigned depth)
{
    if (depth >= MOST_DEPTH) {
        word_hide(script, script->text, script->end);
        return;
    }
    struct split split = {.script = script};
    split_script(&split, depth);
    const char *text = (const char *)split.text.items;
    if (text)
        scan_words(&(struct word){.text = text,
                                  .end = text + split.text.count,
                                  .places = split.places.items,
                                  .hidden = script->hidden},
                   false, depth + 1);
    buffer_free(&split.text);
    VEC_FREE(split.places);
}
