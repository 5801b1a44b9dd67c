// Finds the secrets that follow their names inside one word: NAME=VALUE, headers, JSON, code and
// SQL.
#include "bare/text.h"
#include "base/secrets/scan.h"

static char character_before(const struct word *word, const char *at)
{
    return (char)(at > word->text ? at[-1] : '\0');
}

// `escapes` backslashes came before the opening quote, as in JSON inside a shell's string.
static const char *closing_quote(const char *at, char quote, size_t escapes)
{
    for (size_t seen = 0; *at; seen = *at++ == '\\' ? seen + 1 : 0)
        if (*at == quote && (escapes ? seen == escapes : seen % 2 == 0))
            return at - escapes;
    return at;
}

static const char *closing_bracket(const char *at)
{
    for (size_t depth = 0; *at;) {
        depth += is_one_of(*at, "{[(");
        if (is_one_of(*at++, "}])") && !--depth)
            break;
    }
    return at;
}

// Nothing between brackets ends a value, as in auth=("bob", "X").
static const char *unquoted_end(const char *at, const char *stops)
{
    while (*at && !is_one_of(*at, stops))
        at = is_one_of(*at, "{[(") ? closing_bracket(at) : at + 1;
    return at;
}

// Connection strings may have a space after each semicolon. So do scripts, whose variables are in
// capitals.
static bool is_in_connection_string(const struct word *word, const char *name)
{
    const char *end = name_end(name);
    return name - word->text >= 2 && text_after(name - 2, "; ") &&
           (islower((unsigned char)end[-1]) || list_has("pwd password ", name, end));
}

// What ends a value without quotes depends on what the assignment is a part of.
static const char *value_stops(const struct word *word, const char *name, char separator,
                               bool is_script)
{
    char before = character_before(word, name);
    if (separator == '>')
        return "<";
    if (before == '(' || (before == ' ' && name - 1 > word->text && name[-2] == ','))
        return ",)}";
    if (separator == ':')
        return is_one_of(*name_end(name), QUOTES "\\") || is_one_of(before, "{,") ? ",}\n"
               : is_script                                                        ? QUOTES "\n"
                                                                                  : "\n";
    if (is_one_of(before, "?&"))
        return "&" SPACES QUOTES;
    if (!is_script && is_in_connection_string(word, name))
        return ";";
    if (is_script || is_one_of(before, SPACES))
        return SPACES;
    return before == ';' ? ";" : "";
}

// Gives the place to go on from.
static const char *scan_value(const struct word *word, enum secrecy secrecy, const char *from,
                              const char *stops)
{
    size_t escapes = strspn(from, "\\");
    const char *quote = from + (escapes ? escapes : *from == 'b'), *to;
    bool is_quoted = is_one_of(*quote, QUOTES);
    from = is_quoted ? quote + 1 : from;
    if (secrecy == SECRECY_POSSIBLE && !random_text_end(from))
        return from;
    // What is left of a shell's word that a quote does not end is the value's too.
    to = is_quoted && *stops ? closing_quote(from, *quote, escapes) : unquoted_end(from, stops);
    if (!value_is_secret(secrecy, from, to))
        return from;
    word_hide(word, from, to);
    if (secrecy == SECRECY_SURE)
        known_secret_add(from, to);
    return to;
}

static bool is_quote_at(const char *at)
{
    return is_one_of(at[strspn(at, "\\")], QUOTES);
}

// Behind the word at `at` and its spaces, if the list has that word; else `at`.
static const char *skip_word(const char *list, const char *at)
{
    const char *end = name_end(at);
    return list_has(list, at, end) ? end + strspn(end, SPACES) : at;
}

// SQL and HTTP have only a space between a name and its value.
static const char *scan_phrase(const struct word *word, const char *name, const char *end)
{
    const char *value = end + strspn(end, SPACES);
    if (list_has("identified ", name, end)) {
        const char *plugin = skip_word("with via ", value);
        if (plugin > value) {
            value = plugin + strcspn(plugin, SPACES);
            value += strspn(value, SPACES);
        }
        const char *password = skip_word("by as using ", value);
        return password > value
                   ? scan_value(word, SECRECY_SURE, skip_word("password ", password), SPACES ";")
                   : end;
    }
    if (list_has("password ", name, end) && is_quote_at(value))
        return scan_value(word, SECRECY_SURE, value, SPACES ";");
    return list_has("bearer ", name, end) ? scan_value(word, SECRECY_LIKELY, value, SPACES QUOTES)
                                          : end;
}

// The value of a name that is itself data: ("API_KEY", "X"), {"name": "API_KEY", "value": "X"}, or
// Key=API_KEY,Value=X. NULL if none follows the name that ends at `end`.
static const char *paired_value(const char *end)
{
    const char *comma = end + strspn(end, QUOTES "\\");
    if (!is_one_of(*comma, ",\n"))
        return NULL;
    const char *next = comma + 1 + strspn(comma + 1, SPACES),
               *key = next + strspn(next, QUOTES "\\"), *key_end = name_end(key),
               *separator = key_end + strspn(key_end, QUOTES "\\");
    separator += strspn(separator, " ");
    bool is_key = is_one_of(*separator, ":=");
    if (is_key && key_end - key >= 5 && strncasecmp(key_end - 5, "value", 5) == 0)
        return separator + 1 + strspn(separator + 1, " ");
    bool is_quoted_key = is_key && is_quote_at(key_end);
    return *comma == ',' && comma > end && is_quote_at(next) && !is_quoted_key ? next : NULL;
}

// For a name that no "=" or ":" follows.
static const char *scan_unassigned(const struct word *word, const char *name, const char *end)
{
    const char *value = paired_value(end);
    bool is_call = *end == '(' && is_quote_at(end + 1); // as in set_password("X")
    if ((value || is_call) && name_secrecy(name, end) == SECRECY_SURE) {
        if (value)
            return scan_value(word, SECRECY_SURE, value, ",}" SPACES);
        const char *close = closing_bracket(end);
        word_hide(word, end + 1, close - (close[-1] == ')'));
        return close;
    }
    return is_one_of(*end, SPACES) ? scan_phrase(word, name, end) : end;
}

static const char *scan_assignment(const struct word *word, const char *name, const char *end,
                                   bool is_script)
{
    char before = character_before(word, name);
    const char *separator = end + strspn(end, QUOTES "\\]");
    separator += strspn(separator, " ");
    bool is_element = before == '<' && *end == '>' && !is_one_of(end[1], SPACES);
    if (!is_one_of(*separator, "=:") && !is_element)
        return scan_unassigned(word, name, end);
    const char *value = separator + 1;
    // Paths, addresses and C++ have colons too, and every shell sets PWD.
    if ((*separator == ':' &&
         ((before == '/' && name > word->text + 1) || is_one_of(*value, ":/"))) ||
        text_after(name, "PWD=/") || text_after(name, "OLDPWD=/"))
        return end;
    if (*separator == ':' || separator > end)
        value += strspn(value, " ");
    enum secrecy secrecy = name_secrecy(name, end);
    return secrecy
               ? scan_value(word, secrecy, value, value_stops(word, name, *separator, is_script))
               : end;
}

void scan_assignments(const struct word *word, bool is_script)
{
    bool is_netrc = false;
    for (const char *at = word->text; *at;) {
        const char *end = name_end(at);
        if (end == at) {
            at++;
            continue;
        }
        // printf's lines begin behind a \n.
        const char *name = at + (*at == 'n' && character_before(word, at) == '\\');
        if (is_netrc && *end == ' ' && list_has("password ", name, end)) {
            at = scan_value(word, SECRECY_SURE, end + strspn(end, " "), SPACES);
        } else {
            is_netrc |= *end == ' ' && list_has("machine ", name, end);
            at = scan_assignment(word, at, end, is_script);
        }
    }
}
