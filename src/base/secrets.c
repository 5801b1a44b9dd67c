#include "base/secrets.h"

#include "base/buffer.h"

static bool names_secret(const char *name)
{
    static const char *const parts[] = {"secret",     "passw",      "passphrase",
                                        "credential", "cookie",     "apikey",
                                        "accesskey",  "privatekey", "authorization"},
                             *const words[] = {"token", "key", "pass", "auth", "jwt", "pat", "dsn"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    for (size_t size; *(name += strspn(name, "_-.")); name += size) {
        size = strcspn(name, "_-.");
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (size == strlen(words[i]) && strncasecmp(name, words[i], size) == 0)
                return true;
        if (size > strlen(*words) &&
            strncasecmp(name + size - strlen(*words), *words, strlen(*words)) == 0)
            return true;
    }
    return false;
}

static bool holds_password(const char *value)
{
    const char *scheme_end = strstr(value, "://"),
               *host = scheme_end ? scheme_end + strlen("://") : NULL;
    return host && host[strcspn(host, "@/ ")] == '@';
}

bool secret_is(const char *assignment)
{
    size_t size = strcspn(assignment, "=");
    SCOPED_MEMORY char *name = text_copy_part(assignment, size);
    return assignment[size] && (names_secret(name) || holds_password(assignment + size));
}

char *secrets_hidden(const char *command)
{
    SCOPED_BUFFER(shown);
    for (size_t size; *command; command += size) {
        size = MAX(strcspn(command, " "), 1);
        SCOPED_MEMORY char *word = text_copy_part(command, size);
        if (secret_is(word))
            buffer_print(&shown, "%.*s=(hidden)", (int)strcspn(word, "="), word);
        else
            buffer_append(&shown, word, size);
    }
    return text_copy(buffer_text(&shown));
}
