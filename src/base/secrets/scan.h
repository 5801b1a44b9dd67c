// What the rules for secrets share. Each rule marks bytes of the original text, and reads each byte
// a bounded number of times. Where it is unclear how far a secret reaches, a rule marks more.
#pragma once
#include <ctype.h>

#include "base/buffer.h"

#define SHELL_OPERATORS ";|&()<>\n"
// Stands for each byte of a command substitution in the word that it is a part of: ASCII's SUB.
#define SUBSTITUTED "\x1a"
#define SPACES " \t\r\n"
#define QUOTES "'\"`"
#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// A word of the original text, or one that a shell would make of it by taking quotes away.
struct word {
    const char *text, *end; // there is a zero at `end`
    const uint32_t *places; // of each byte in the original
    bool *hidden;           // for each byte of the original
};

static inline void word_hide(const struct word *word, const char *from, const char *to)
{
    for (; from < to; from++)
        word->hidden[word->places[from - word->text]] = true;
}

static inline bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static inline const char *name_end(const char *at)
{
    while (is_name_character(*at))
        at++;
    return at;
}

static inline bool is_one_of(char c, const char *characters)
{
    return c && strchr(characters, c);
}

static inline bool has_only(const char *from, const char *to, const char *characters)
{
    while (from < to && is_one_of(*from, characters))
        from++;
    return from == to;
}

// Whether a list of words, each followed by a space, has this one in any letter case.
bool list_has(const char *list, const char *from, const char *to);

enum secrecy {
    SECRECY_NONE,     // --tokenizer
    SECRECY_POSSIBLE, // --sort-key, --token-file: only a value that looks random is a secret
    SECRECY_OR_COUNT, // --train-tokens: as SECRECY_LIKELY, but a number may have any length
    SECRECY_LIKELY,   // --key: unless the value is a plain word, number or path
    SECRECY_SURE,     // --password: unless the value is a switch such as "true"
};

enum secrecy name_secrecy(const char *from, const char *to);
bool value_is_secret(enum secrecy secrecy, const char *from, const char *to);
// The end of the letters, digits, dashes and underscores at `from`, if they look like a key.
const char *random_text_end(const char *from);

// Values that were secrets elsewhere, or that kymo's environment has under a secret's name.
void known_secrets_add_environment(void);
void known_secret_add(const char *from, const char *to);
size_t known_secret_count(void);
void scan_known_secrets(const struct word *word);

// Finds assignments, headers, JSON, code and SQL. In a script, a space ends a value.
void scan_assignments(const struct word *word, bool is_script);
// Finds those, addresses, tokens and known secrets, also where they are percent-encoded.
void scan_text(const struct word *word, bool is_script);
// Finds the values of options too, and looks into each word that may be a command itself.
void scan_words(const struct word *words, bool is_script, unsigned depth);
// Splits a word as a shell would, and scans those words. It needs no zero at its end.
void scan_script(const struct word *script, unsigned depth);
