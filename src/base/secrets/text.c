// Finds the secrets inside one word: passwords in addresses, and well-known tokens.
#include "bare/text.h"
#include "base/secrets/scan.h"

// The agent cuts commands and strings at 1 KiB, and an address may lose its "@" that way.
#define MAY_BE_CUT_SIZE 1000
// An address inside an address is encoded once more; each level reads the text again.
#define MOST_ENCODINGS 3
// A user's name is shorter; a token in its place is not.
#define USER_MOST_SIZE 16

// Whether the "@" of NAME:DIGITS/...@ belongs to a path or a query, so that the digits are a port.
static bool is_sign_in_path(const char *from, const char *colon, const char *sign, bool is_web)
{
    bool is_host = memchr(from, '.', (size_t)(colon - from)) || text_after(from, "localhost:");
    const char *query = memchr(colon, '?', (size_t)(sign - colon));
    return sign[-1] == '/' || (is_web && is_host) ||
           (query && memchr(query, '=', (size_t)(sign - query)));
}

// `from` follows the scheme, or begins an address without one, such as user:password@tcp(host).
static void scan_user(const struct word *word, const char *from, const char *to, bool has_scheme)
{
    const char *slash = memchr(from, '/', (size_t)(to - from)), *host_end = slash ? slash : to,
               *colon = memchr(from, ':', (size_t)(host_end - from)),
               *sign = memrchr(from, '@', (size_t)(host_end - from));
    bool is_web = from - word->text >= 8 &&
                  (text_after(from - 8, "https://") || text_after(from - 7, "http://"));
    if (!sign && colon && has_scheme && *from != '[') {
        // What is no port is a password, with a slash in it or with its end cut off.
        sign = memrchr(colon, '@', (size_t)(to - colon));
        if (slash && has_only(colon + 1, slash, DIGITS) &&
            (!sign || is_sign_in_path(from, colon, sign, is_web)))
            return;
        if (!sign && to == word->end && word->places[to - 1 - word->text] >= MAY_BE_CUT_SIZE)
            sign = to;
    }
    if (!sign || text_after(sign, "@sha256:"))
        return;
    bool has_password = colon && colon + 1 < sign && !text_after(colon, ":x-oauth-basic");
    const char *user_end = colon && colon < sign ? colon : sign;
    if (has_password) {
        word_hide(word, colon + 1, sign);
        known_secret_add(colon + 1, sign);
    }
    if (has_scheme && (user_end - from > USER_MOST_SIZE || (is_web && !has_password)))
        word_hide(word, from, user_end);
}

// A path that was made of an address has one slash after the scheme.
static const char *scheme_end(const char *from, const char *to)
{
    const char *found = memmem(from, (size_t)(to - from), ":/", 2);
    return found ? found + 2 + (found[2] == '/') : NULL;
}

static void scan_address(const struct word *word, const char *from, const char *to)
{
    const char *start = scheme_end(from, to), *sign = memchr(from, '@', (size_t)(to - from)),
               *oracle = memmem(from, (size_t)(to - from), "jdbc:oracle:", 12);
    if (sign && oracle && oracle < sign) {
        const char *slash = memchr(oracle, '/', (size_t)(sign - oracle));
        word_hide(word, slash ? slash + 1 : sign, sign);
    } else if (sign && (!start || sign < start)) {
        const char *equals = memchr(from, '=', strcspn(from, ":@"));
        from = equals ? equals + 1 : from;
        // What urlsplit leaves of an address begins with two slashes.
        scan_user(word, text_after(from, "//") ? from + 2 : from, start ? start : to, false);
    }
    for (const char *next; start; start = next) {
        next = scheme_end(start, to);
        scan_user(word, start, next ? next : to, true);
    }
}

static void scan_addresses(const struct word *word)
{
    for (const char *at = word->text; *(at += strspn(at, SPACES QUOTES));) {
        const char *end = at + strcspn(at, SPACES QUOTES);
        scan_address(word, at, end);
        at = end;
    }
}

static const struct {
    const char *prefix;
    bool is_doubtful; // ordinary names begin so too, so the rest must look random
} tokens[] = {
    {"ghp_"},       {"gho_"},        {"ghu_"},       {"ghs_"},
    {"ghr_"},       {"github_pat_"}, {"glpat-"},     {"xoxb-"},
    {"xoxp-"},      {"xoxa-"},       {"xoxs-"},      {"xapp-"},
    {"sk-ant-"},    {"sk-proj-"},    {"sk_live_"},   {"sk_test_"},
    {"rk_live_"},   {"whsec_"},      {"AKIA"},       {"AIza"},
    {"ya29."},      {"dop_v1_"},     {"dckr_pat_"},  {"nvapi-"},
    {"tskey-"},     {"wandb_v1_"},   {"pypi-Ag"},    {"AGE-SECRET-KEY-"},
    {"eyJ", true},  {"hf_", true},   {"sk-", true},  {"npm_", true},
    {"gsk_", true}, {"r8_", true},   {"hvs.", true}, {"SG.", true},
    {"ASIA", true}, {"dapi", true},
};

// Whoever knows such an address may post to it.
static const char *const webhooks[] = {"hooks.slack.com/services/", "discord.com/api/webhooks/",
                                       "api.telegram.org/bot", "webhook.office.com/"};

static const char *scan_token(const struct word *word, const char *at)
{
    const char *rest;
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        if ((rest = text_after(at, tokens[i].prefix)) &&
            (!tokens[i].is_doubtful || random_text_end(rest) ||
             strspn(rest, LOWER_CASE UPPER_CASE) > USER_MOST_SIZE)) {
            word_hide(word, at, rest = name_end(rest));
            return rest;
        }
    for (size_t i = 0; i < COUNT_OF(webhooks); i++)
        if ((rest = text_after(at, webhooks[i]))) {
            word_hide(word, rest, at = rest + strcspn(rest, SPACES QUOTES));
            return at;
        }
    if ((rest = text_after(at, "KEY-----"))) { // of PEM
        at = strstr(rest, "-----END");
        word_hide(word, rest, at ? at : word->end);
        return at ? at + strcspn(at, "\n") : word->end;
    }
    while (is_name_character(*at) && *at != '.')
        at++;
    return at;
}

static void scan_decoded(const struct word *word, bool is_script)
{
    scan_assignments(word, is_script);
    if (strchr(word->text, ':'))
        scan_addresses(word);
    for (const char *at = word->text; *at;)
        at = isalpha((unsigned char)*at) ? scan_token(word, at) : at + 1;
    scan_known_secrets(word);
}

// The byte that a %XX at `at` stands for, or 0.
static uint8_t percent_byte(const char *at)
{
    if (*at != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        return 0;
    return (uint8_t)strtoul((const char[]){at[1], at[2], '\0'}, NULL, 16);
}

static void scan_encoded(const struct word *word, bool is_script, unsigned encodings)
{
    scan_decoded(word, is_script);
    if (encodings == MOST_ENCODINGS || !strchr(word->text, '%'))
        return;
    SCOPED_BUFFER(text);
    id_vec places = {0};
    for (const char *at = word->text; *at; at += percent_byte(at) ? 3 : 1) {
        VEC_PUSH(text, percent_byte(at) ? percent_byte(at) : (uint8_t)*at);
        VEC_PUSH(places, word->places[at - word->text]);
    }
    const char *decoded = buffer_text(&text);
    if (text.count < (size_t)(word->end - word->text))
        scan_encoded(&(struct word){.text = decoded,
                                    .end = decoded + text.count,
                                    .places = places.items,
                                    .hidden = word->hidden},
                     is_script, encodings + 1);
    VEC_FREE(places);
    // A decoded byte has the place of its "%".
    for (const char *at = word->text; *at; at++)
        if (percent_byte(at) && word->hidden[word->places[at - word->text]])
            word_hide(word, at, at + 3);
}

void scan_text(const struct word *word, bool is_script)
{
    scan_encoded(word, is_script, 0);
}
