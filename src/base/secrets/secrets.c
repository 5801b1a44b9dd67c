#include "base/secrets.h"

#include "base/map.h"
#include "base/secrets/scan.h"

// More than the names and strings that a Python loop goes through, and fixed whatever the job does.
#define CACHE_SIZE 4096

static text_vec hide(struct bytes words, bool is_script)
{
    known_secrets_add_environment();
    SCOPED_BUFFER(copy);
    buffer_append(&copy, words.data, words.size);
    if (!copy.count || VEC_LAST(copy))
        VEC_PUSH(copy, 0);
    const char *text = (const char *)copy.items;
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, copy.count);
    SCOPED_MEMORY bool *hidden = NEW_ARRAY(bool, copy.count);
    for (uint32_t i = 0; i < copy.count; i++)
        places[i] = i;
    scan_words(
        &(struct word){.text = text, .end = text + copy.count, .places = places, .hidden = hidden},
        is_script, 0);

    text_vec shown = {0};
    SCOPED_BUFFER(word);
    for (size_t i = 0; i < copy.count; i++) {
        if (!text[i]) {
            VEC_PUSH(shown, text_copy(buffer_text(&word)));
            word.count = 0;
        } else if (!hidden[i]) {
            VEC_PUSH(word, copy.items[i]);
        } else if (!i || !hidden[i - 1] || !text[i - 1]) {
            buffer_append(&word, SECRET_HIDDEN, strlen(SECRET_HIDDEN));
        }
    }
    return shown;
}

static char *hide_joined(struct bytes words, bool is_script)
{
    SCOPED(text_vec_free) text_vec shown = hide(words, is_script);
    SCOPED_BUFFER(text);
    VEC_EACH (word, shown) {
        buffer_append(&text, " ", word != shown.items);
        buffer_append(&text, *word, strlen(*word));
    }
    return text_copy(buffer_text(&text));
}

text_vec secrets_hide_words(struct bytes words)
{
    return hide(words, false);
}

// A process that has set its title has one word, and may have zeros behind it.
char *secrets_hide_packed_command(struct bytes words)
{
    size_t size = words.size;
    while (size && !words.data[size - 1])
        size--;
    bool is_title = size && !memchr(words.data, 0, size);
    return hide_joined((struct bytes){words.data, is_title ? size : words.size}, is_title);
}

char *secrets_hide_command(char *const *words)
{
    SCOPED_BUFFER(packed);
    for (; *words; words++)
        buffer_append(&packed, *words, strlen(*words) + 1);
    return secrets_hide_packed_command(buffer_bytes(&packed));
}

char *secrets_hide_text(const char *text)
{
    return hide_joined((struct bytes){(const uint8_t *)text, strlen(text)}, true);
}

// Every call of a Python function asks again for the same few names.
static enum secrecy secrecy_of(const char *name)
{
    static struct cached_secrecy {
        uint64_t hash;
        enum secrecy secrecy;
    } cache[CACHE_SIZE];
    size_t size = strlen(name);
    uint64_t hash = hash_bytes(name, size);
    struct cached_secrecy *entry = &cache[hash % CACHE_SIZE];
    if (entry->hash != hash)
        *entry = (struct cached_secrecy){.hash = hash, .secrecy = name_secrecy(name, name + size)};
    return entry->secrecy;
}

bool secrets_go_by(const char *name)
{
    return secrecy_of(name) >= SECRECY_OR_COUNT;
}

// Most arguments and names come again and again. One that had no secret has none until more are
// known.
char *secrets_hide_word(const char *text)
{
    static uint64_t harmless_hashes[CACHE_SIZE];
    size_t size = strlen(text);
    uint64_t hash = hash_word(hash_bytes(text, size) + known_secret_count()) | 1,
             *place = &harmless_hashes[hash / 2 % COUNT_OF(harmless_hashes)];
    if (*place == hash)
        return text_copy(text);
    char *shown = hide_joined((struct bytes){(const uint8_t *)text, size}, false);
    *place = strcmp(shown, text) == 0 ? hash : *place;
    return shown;
}

// Whether the whole text is a secret's name: 'DB_PASSWORD', 'X-Api-Key' or '--token'.
static bool is_secret_label(const char *text)
{
    return !*name_end(text) && secrecy_of(text) == SECRECY_SURE;
}

static bool parameter_is_in(const char *list, const char *name)
{
    return list_has(list, name, name + strlen(name));
}

// How secret an argument is that follows a secret's name, as in add_header('X-Api-Key', value).
static enum secrecy secrecy_after_label(const char *name, const char *text, const char *end)
{
    if (parameter_is_in("value val v default new_value header_value ", name))
        return SECRECY_SURE;
    // Objects are recorded as the names of their types, and `token` is a module too.
    return has_only(text, end, LOWER_CASE UPPER_CASE "_.") ? SECRECY_NONE : SECRECY_LIKELY;
}

char *secrets_hide_argument(struct secrets_call *call, const char *name, struct bytes value)
{
    // Encoders such as urlencode pass a name and then its value to one function, a call for each.
    static struct map functions_after_label;
    bool is_any_text = parameter_is_in("string s ", name);

    SCOPED_MEMORY char *text = text_copy_part((const char *)value.data, value.size);
    const char *end = text + strlen(text);
    enum secrecy secrecy = secrecy_of(name);
    bool is_secret = value_is_secret(secrecy, text, end),
         is_labelled = (call->is_after_label &&
                        value_is_secret(secrecy_after_label(name, text, end), text, end)) ||
                       (is_any_text && map_get(&functions_after_label, call->function) &&
                        value_is_secret(SECRECY_SURE, text, end));
    // In f(key='DB_PASSWORD', value), the first is hidden too, and still names the second.
    call->is_after_label = secrecy != SECRECY_SURE && !is_labelled && is_secret_label(text);
    if (is_any_text && call->is_after_label)
        map_put(&functions_after_label, call->function, 1);
    else if (is_any_text)
        map_remove(&functions_after_label, call->function);

    if (!is_secret && !is_labelled)
        return secrets_hide_word(text);
    if (secrecy == SECRECY_SURE || is_labelled)
        known_secret_add(text, end);
    return text_copy(SECRET_HIDDEN);
}
