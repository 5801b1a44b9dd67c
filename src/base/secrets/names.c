// Judges by its name, and by the look of its value, whether something is a secret.
#include "base/secrets/scan.h"

// Keys that are made by machines have at least this many characters; few words do.
#define RANDOM_LEAST_SIZE 16
// Longer values are data, not words or paths.
#define PLAIN_MOST_SIZE 256
// Shorter numbers are counts, as in `--pass 2`.
#define SECRET_LEAST_DIGITS 4
// Sizes and seeds stay below a billion; a key of digits alone is longer.
#define KEY_LEAST_DIGITS 10
// As in 15_000_000_000_000.
#define COUNT_MOST_SIZE 19
// As in GiB.
#define UNIT_MOST_SIZE 3
// A UUID's 32 digits change between numerals and letters some 12 times; names seldom do 8 times.
#define UUID_SIZE 32
#define UUID_LEAST_CHANGES 8
// No name of an option or variable is longer, so only this much of its end is read.
#define NAME_MOST_SIZE 128

// These name a secret at the end of a word too, as in PGPASSWORD.
static const char *const secret_endings[] = {
    "password", "passwords",  "passwd", "passphrase",  "passcode",      "secret",
    "secrets",  "credential", "apikey", "credentials", "accesskey",     "secretkey",
    "authkey",  "privatekey", "cookie", "cookies",     "authorization", "token"};
// These endings name one too, as in rootpw, unless the start of the word says otherwise.
static const char *const short_endings[] = {"pass", "pwd", "pw"};
static const char before_other_pass[] = "by com sur over under low high band sub one render shadow "
                                        "depth debug print compiler llvm opt ";
static const char secret_words[] =
    "auth jwt pat psk otp creds bearer webhook passin passout masterauth basicauth ";
// These name other things as often as secrets.
static const char doubtful_words[] = "key keys tokens sig signature dsn ";
// These seldom name a secret.
static const char possible_words[] = "code session sessionid ";
static const char before_secret_key[] =
    "api access secret private auth license licence encryption master account signing app client "
    "subscription session shared service admin deploy storage wandb openai hf ";
static const char before_harmless[] =
    "no use ask skip enable disable prompt max min num n per eos bos pad unk mask sep cls eot "
    "start end stop first last next special image audio video forward backward multi single two "
    "sort primary foreign partition group cache join index public pub input output label text "
    "json data column metric dict ";
static const char after_harmless[] =
    "file files path dir folder size length len bits limit count budget type kind name names id "
    "ids index idx stdin fd env var mode method policy format url uri endpoint server host port "
    "timeout ttl expiry prefix field column dim dropout ratio rate user username provider helper "
    "store manager sock ";
static const char switches[] =
    "true false yes no on off none null auto enabled disabled basic digest oauth ntlm kerberos ";

bool list_has(const char *list, const char *from, const char *to)
{
    size_t size = (size_t)(to - from);
    for (const char *end; size && (end = strchr(list, ' ')); list = end + 1)
        if ((size_t)(end - list) == size && strncasecmp(list, from, size) == 0)
            return true;
    return false;
}

struct name_part {
    const char *from, *to;
};

// Words are runs of letters, and a capital after a small letter begins one.
static struct name_part part_after(const char *at, const char *limit)
{
    while (at < limit && !isalpha((unsigned char)*at))
        at++;
    struct name_part part = {.from = at, .to = at};
    while (
        part.to < limit && isalpha((unsigned char)*part.to) &&
        !(part.to > at && isupper((unsigned char)*part.to) && islower((unsigned char)part.to[-1])))
        part.to++;
    return part;
}

static bool part_is_in(const char *list, struct name_part part)
{
    return list_has(list, part.from, part.to);
}

// The start of the one of `endings` that the part ends with, or NULL.
static const char *find_ending(struct name_part part, const char *const *endings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(endings[i]);
        if ((size_t)(part.to - part.from) >= size &&
            strncasecmp(part.to - size, endings[i], size) == 0)
            return part.to - size;
    }
    return NULL;
}

static bool is_secret_word(struct name_part before, struct name_part part)
{
    const char *ending = find_ending(part, short_endings, COUNT_OF(short_endings));
    if (!ending)
        return find_ending(part, secret_endings, COUNT_OF(secret_endings)) ||
               part_is_in(secret_words, part);
    if (ending == part.from)
        return !part_is_in("pass ", part) || !part_is_in(before_other_pass, before);
    return !list_has(before_other_pass, part.from, ending) &&
           !list_has(before_harmless, part.from, ending);
}

static enum secrecy part_secrecy(struct name_part before, struct name_part part, bool is_last)
{
    if (part_is_in("key keys ", part) && part_is_in(before_secret_key, before))
        return SECRECY_SURE;
    if (part_is_in("id ", part) && part_is_in("session ", before))
        return SECRECY_POSSIBLE;
    bool is_harmless = part_is_in(before_harmless, before);
    if (part_is_in(doubtful_words, part)) {
        bool is_variable = before.from && part.to - part.from == 3 && !strncmp(part.from, "KEY", 3);
        return is_harmless || !is_last       ? SECRECY_POSSIBLE
               : is_variable                 ? SECRECY_SURE
               : part_is_in("tokens ", part) ? SECRECY_OR_COUNT
                                             : SECRECY_LIKELY;
    }
    if (!is_secret_word(before, part))
        return is_last && part_is_in(possible_words, part) ? SECRECY_POSSIBLE : SECRECY_NONE;
    if (!part_is_in("token pass auth cookie ", part))
        return part_is_in("no ask skip prompt ", before) ? SECRECY_POSSIBLE : SECRECY_SURE;
    return is_harmless ? SECRECY_POSSIBLE : is_last ? SECRECY_SURE : SECRECY_LIKELY;
}

enum secrecy name_secrecy(const char *from, const char *to)
{
    enum secrecy secrecy = SECRECY_NONE;
    struct name_part before = {0},
                     part = part_after(to - MIN(to - from, (ptrdiff_t)NAME_MOST_SIZE), to);
    while (part.from < to) {
        struct name_part next = part_after(part.to, to);
        if (secrecy > SECRECY_POSSIBLE && part_is_in(after_harmless, part))
            secrecy = SECRECY_POSSIBLE;
        enum secrecy own = part_secrecy(before, part, next.from == to);
        secrecy = MAX(secrecy, own);
        before = part;
        part = next;
    }
    return secrecy;
}

const char *random_text_end(const char *from)
{
    const char *at = from;
    size_t run = 0, longest = 0, changes = 0;
    for (; is_name_character(*at) && *at != '.'; at++) {
        run = isalnum((unsigned char)*at) ? run + 1 : 0;
        longest = MAX(longest, run);
        changes += run > 1 && (!isdigit((unsigned char)*at) != !isdigit((unsigned char)at[-1]) ||
                               (isupper((unsigned char)*at) && islower((unsigned char)at[-1])));
    }
    // A UUID has no long run, but goes to and fro between digits and letters.
    return (longest >= RANDOM_LEAST_SIZE && changes) ||
                   (at - from >= UUID_SIZE && changes >= UUID_LEAST_CHANGES)
               ? at
               : NULL;
}

// Short numbers with a unit or with flags: 10B, 1.5T, or sort's 2,2n.
static bool is_quantity(const char *at, const char *to)
{
    while (at < to) {
        const char *digits = at;
        while (at < to && isdigit((unsigned char)*at))
            at++;
        const char *letters = at;
        while (at < to && isalpha((unsigned char)*at))
            at++;
        if (letters == digits || letters - digits >= SECRET_LEAST_DIGITS ||
            at - letters > UNIT_MOST_SIZE || (at < to && !is_one_of(*at++, ".,")))
            return false;
    }
    return true;
}

static bool is_plain(const char *from, const char *to)
{
    if (to - from > PLAIN_MOST_SIZE)
        return false;
    if (to - from < KEY_LEAST_DIGITS && has_only(from, to, DIGITS ".,-"))
        return true;
    if (is_quantity(from, to))
        return true;
    return *from == '/' || *from == '~' || *from == '<' || (from[0] == '.' && from[1] == '/') ||
           to - from < SECRET_LEAST_DIGITS ||
           has_only(from + (isupper((unsigned char)*from) != 0), to, LOWER_CASE SUBSTITUTED "_.,/");
}

bool value_is_secret(enum secrecy secrecy, const char *from, const char *to)
{
    if (secrecy == SECRECY_NONE || from == to || list_has(switches, from, to))
        return false;
    if (secrecy == SECRECY_POSSIBLE)
        return random_text_end(from);
    if (secrecy == SECRECY_OR_COUNT && to - from <= COUNT_MOST_SIZE &&
        has_only(from, to, DIGITS "._,eE+"))
        return false;
    if (secrecy != SECRECY_SURE)
        return !is_plain(from, to);
    return to - from >= SECRET_LEAST_DIGITS || !has_only(from, to, DIGITS);
}
