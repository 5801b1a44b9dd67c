// Remembers the values of secrets, to find them again where nothing else tells what they are.
#include <unistd.h>

#include "base/map.h"
#include "base/secrets/scan.h"

// Shorter values would be met by chance.
#define LEAST_SIZE 5
// A shorter value, like one that is a plain word, does not count as a part of a longer name.
#define DISTINCT_LEAST_SIZE 8
// This much of a secret's start is hidden where the text is cut off behind it, as a thread's name
// is.
#define CUT_LEAST_SIZE 10
// A longer secret is known by its start. That bounds the work for each byte of a text.
#define COMPARED_MOST_SIZE 32
// Bounds the memory for a tokenizer, each of whose `token`s is taken for a secret.
#define MOST_SECRETS 4096
#define ONLY_PREFIX 1

// A trie: from the hash of each prefix to the size of the secret that it identifies, or
// ONLY_PREFIX.
static struct map prefixes;
static size_t secret_count;

// What is recorded of a Python argument that is neither text nor a number.
static const char python_types[] = "bytes bytearray tuple function method object property ";

static uint64_t hash_extended(uint64_t hash, char c)
{
    return hash_word(hash + (uint8_t)c);
}

void known_secret_add(const char *from, const char *to)
{
    size_t size = (size_t)(to - from);
    if (size < LEAST_SIZE || *from == '/' || secret_count == MOST_SECRETS ||
        memchr(from, *SUBSTITUTED, size) || list_has(python_types, from, to))
        return;
    uint64_t hash = 0;
    for (size_t i = 0; i < MIN(size, (size_t)COMPARED_MOST_SIZE); i++)
        if (!map_get(&prefixes, hash = hash_extended(hash, from[i])))
            map_put(&prefixes, hash, ONLY_PREFIX);
    if (map_get(&prefixes, hash) < size) {
        map_put(&prefixes, hash, size);
        secret_count++;
    }
}

size_t known_secret_count(void)
{
    return secret_count;
}

// A script passes these on, as in `tool "$API_TOKEN"`.
void known_secrets_add_environment(void)
{
    static bool is_added;
    if (EXCHANGE(is_added, true))
        return;
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '='), *end = *entry + strlen(*entry);
        if (equals && name_secrecy(*entry, equals) == SECRECY_SURE &&
            value_is_secret(SECRECY_SURE, equals + 1, end))
            known_secret_add(equals + 1, end);
    }
}

static bool is_chance_match(const struct word *word, const char *from, const char *to)
{
    bool follows_option = from == word->text + 2 && *word->text == '-';
    bool is_in_name = isalnum((unsigned char)*to) ||
                      (from > word->text && isalnum((unsigned char)from[-1]) && !follows_option);
    return is_in_name && (to - from < DISTINCT_LEAST_SIZE || has_only(from, to, LOWER_CASE));
}

// The end of the longest known secret that begins at `from`, or `from`.
static const char *match_end(const struct word *word, const char *from)
{
    const char *found = from;
    uint64_t hash = 0, size;
    for (const char *at = from;
         *at && (size = map_get(&prefixes, hash = hash_extended(hash, *at)));) {
        if (++at == word->end && at - from >= CUT_LEAST_SIZE)
            return at;
        const char *to = from + MIN(size, (uint64_t)(word->end - from));
        if (size != ONLY_PREFIX && (size >= COMPARED_MOST_SIZE || !is_chance_match(word, from, to)))
            found = to;
    }
    return found;
}

void scan_known_secrets(const struct word *word)
{
    const char *hidden_end = word->text;
    for (const char *at = word->text; secret_count && *at; at++) {
        const char *end = match_end(word, at);
        word_hide(word, MAX(at, hidden_end), end);
        hidden_end = MAX(hidden_end, end);
    }
}
