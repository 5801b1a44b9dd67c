// Finds the secrets that only the words around them give away, in commands and in their scripts.
#include "bare/text.h"
#include "base/secrets/scan.h"

enum option_form {
    VALUE_ANYWHERE,      // -p SECRET or -pSECRET
    VALUE_ATTACHED,      // only -pSECRET; alone, the option asks for it
    VALUE_AFTER_USER,    // -u USER:SECRET, or with another separator, as a cookie has
    VALUE_OPERAND,       // USER/SECRET@HOST, without an option
    VALUE_LAST_OPERAND,  // after the option
    VALUE_AFTER_KEYWORD, // the operands after a word, as in AUTH USER SECRET
    VALUE_RANDOM         // any operand that looks like a key
};

enum { SSHPASS };

// Short options and operands mean a secret only to some programs.
static const struct program {
    const char *names, *options; // letters, or a list of keywords
    enum option_form form;
} programs[] = {
    [SSHPASS] = {"sshpass ", "p", VALUE_ANYWHERE},
    {"mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mysqlslap mysqlpump mysqlsh "
     "mysqlbinlog mariadb mariadb-dump mariadb-admin 7z 7za 7zz rar unrar ",
     "p", VALUE_ATTACHED},
    {"login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell "
     "beeline "
     "useradd usermod ",
     "p", VALUE_ANYWHERE},
    {"zip unzip ipmitool sqlcmd bcp isql tsql mosquitto_pub mosquitto_sub ", "P", VALUE_ANYWHERE},
    {"redis-cli redis-benchmark valkey-cli ", "a", VALUE_ANYWHERE},
    {"ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd ", "w", VALUE_ANYWHERE},
    {"openssl ", "kK", VALUE_ANYWHERE},
    {"ssh-keygen ", "NP", VALUE_ANYWHERE},
    {"snmpget snmpwalk snmpset ", "cAX", VALUE_ANYWHERE},
    {"curl ", "uUEb", VALUE_AFTER_USER},
    {"http https xh ", "a", VALUE_AFTER_USER},
    {"smbclient rpcclient lftp ", "Uu", VALUE_AFTER_USER},
    {"sqlplus sqlldr expdp impdp rman ", "", VALUE_OPERAND},
    {"htpasswd ", "b", VALUE_LAST_OPERAND},
    {"mysqladmin mariadb-admin login ", "password old-password ", VALUE_AFTER_KEYWORD},
    {"redis-cli valkey-cli ", "auth ", VALUE_AFTER_KEYWORD},
    {"openssl ", "passwd ", VALUE_AFTER_KEYWORD},
    {"login mc ", "", VALUE_RANDOM},
    // These follow sshpass, and have a -p of their own.
    {"ssh scp sftp rsync ", "", VALUE_ANYWHERE},
};

// What the words so far say about the next one.
struct command {
    const char *end; // of all words
    // An operand may be named like a program, so each one that was named counts.
    bool is_named[COUNT_OF(programs)];
    enum secrecy secrecy;
    bool takes_list; // `secrecy` holds for more than one word
    bool has_secret_operands, has_target_next;
    bool has_user_next, has_name_next, has_script_next, has_secret_last;
    bool is_echo, reads_secret;
    struct word previous;
    struct word echoed; // what the pipeline has written, as far as is known
};

static bool word_is_in(const char *list, const struct word *word)
{
    return list_has(list, word->text, word->end);
}

static void hide_value(const struct word *word, const char *from)
{
    word_hide(word, from, word->end);
    known_secret_add(from, word->end);
}

static void hide_after_user(const struct word *word, const char *from)
{
    const char *separator = from + strcspn(from, ":%,=");
    // Numbers are a user's and a group's. With no password, the user is a token.
    if (*separator && !separator[1])
        word_hide(word, from, separator);
    else if (*separator && from + strspn(from, "0123456789:") < word->end)
        hide_value(word, separator + 1);
}

static void take_short_option(struct command *command, const struct program *program,
                              const struct word *word)
{
    // Only curl's and htpasswd's are commonly written together, as in -sSu.
    const char *letter = word->text + 1;
    if (program->form == VALUE_AFTER_USER || program->form == VALUE_LAST_OPERAND)
        letter += strspn(letter, "sSLkfivcBmn");
    if (!*letter || !strchr(program->options, *letter))
        return;
    if (program->form == VALUE_LAST_OPERAND) {
        command->has_secret_last = true;
    } else if (program->form == VALUE_AFTER_USER) {
        hide_after_user(word, letter + 1);
        command->has_user_next = !letter[1];
    } else if (!letter[1] && program->form == VALUE_ANYWHERE) {
        command->secrecy = SECRECY_SURE;
    } else if (!text_after(word->text, "-key")) { // one of openssl's long options
        hide_value(word, letter + 1);
    }
    // The command that sshpass runs has options of its own.
    command->is_named[SSHPASS] = false;
}

static bool is_plural(const struct word *option)
{
    static const char *const endings[] = {"keys", "tokens", "passwords", "secrets"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        ptrdiff_t size = (ptrdiff_t)strlen(endings[i]);
        if (option->end - option->text > size && strcasecmp(option->end - size, endings[i]) == 0)
            return true;
    }
    return false;
}

static void take_option(struct command *command, const struct word *word)
{
    const char *equals = strchrnul(word->text, '=');
    bool is_short = word->text[1] != '-';
    if (list_has("--user --proxy-user ", word->text, equals)) {
        hide_after_user(word, equals + (*equals != '\0'));
        command->has_user_next = !*equals;
    } else if (!*equals && !strchr(word->text, ':')) {
        command->secrecy = name_secrecy(word->text, word->end);
        command->takes_list = is_plural(word);
    }
    for (size_t i = 0; is_short && i < COUNT_OF(programs); i++)
        if (command->is_named[i] && programs[i].form != VALUE_AFTER_KEYWORD)
            take_short_option(command, &programs[i], word);
    command->has_script_next = (is_short && word->end[-1] == 'c') || word_is_in("--wrap ", word);
    command->reads_secret |=
        word_is_in("--password-stdin --with-token --passphrase-fd --stdin ", word) ||
        (text_equal(word->text, "-S") && word_is_in("sudo ", &command->previous));
}

static void take_program_operand(struct command *command, const struct program *program,
                                 const struct word *word)
{
    if (program->form == VALUE_AFTER_KEYWORD) {
        command->has_secret_operands |= word_is_in(program->options, word);
    } else if (program->form == VALUE_RANDOM) {
        const char *dot = strrchr(word->text, '.'); // Vault's tokens have a prefix
        if (random_text_end(dot && dot == word->text + 1 ? dot + 1 : word->text) == word->end)
            hide_value(word, word->text);
    } else if (program->form == VALUE_OPERAND && !is_one_of(*word->text, "/@")) {
        const char *slash = strchr(word->text, '/');
        if (slash)
            word_hide(word, slash + 1, strchrnul(slash, '@'));
    }
}

static void take_operand(struct command *command, const struct word *word, bool is_name)
{
    const char *name = text_base_name(word->text);
    if (is_name && !strchr(word->text, '='))
        command->secrecy = name_secrecy(name, word->end);
    if (command->has_secret_operands)
        hide_value(word, word->text);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (command->is_named[i])
            take_program_operand(command, &programs[i], word);
        if (word->end + 1 < command->end && list_has(programs[i].names, name, word->end)) {
            command->is_named[SSHPASS] = false;
            command->is_named[i] = true;
        }
    }
    command->is_echo |= list_has("echo printf ", name, word->end);
    command->reads_secret |= list_has("chpasswd kinit ", name, word->end);
}

static bool is_option(const struct word *word)
{
    return word->text[0] == '-' && word->text[1];
}

// What is echoed into a file such as .netrc or db_password is a secret.
static void take_redirection_target(struct command *command, const struct word *word)
{
    const char *name = text_base_name(word->text);
    command->reads_secret |=
        text_equal(name, ".netrc") || name_secrecy(name, word->end) == SECRECY_SURE;
}

static void take_word(struct command *command, const struct word *word)
{
    enum secrecy secrecy = EXCHANGE(command->secrecy, SECRECY_NONE);
    bool takes_list = EXCHANGE(command->takes_list, false);
    // After a bare --password comes another option, but a password may begin with a dash too.
    bool is_next_option = is_option(word) && (word->text[1] == '-' || word->end - word->text == 2 ||
                                              secrecy < SECRECY_SURE);
    bool is_name = command->has_name_next;
    command->has_name_next = word_is_in("set config setenv -env -genv ", word);
    command->has_script_next = false;
    if (command->is_echo) {
        command->echoed = command->echoed.text ? command->echoed : *word;
        command->echoed.end = word->end;
    }
    if (EXCHANGE(command->has_user_next, false))
        hide_after_user(word, word->text);
    if (!is_next_option && value_is_secret(secrecy, word->text, word->end)) {
        hide_value(word, word->text);
        command->secrecy = takes_list ? secrecy : SECRECY_NONE;
        command->takes_list = takes_list;
    } else if (is_option(word)) {
        take_option(command, word);
    } else {
        take_operand(command, word, is_name);
    }
    command->previous = *word;
}

static void end_command(struct command *command)
{
    if (command->has_secret_last)
        hide_value(&command->previous, command->previous.text);
    if (command->reads_secret && command->echoed.text) {
        word_hide(&command->echoed, command->echoed.text, command->echoed.end);
        command->echoed = (struct word){0};
    }
}

static void take_operator(struct command *command, char sign)
{
    command->has_target_next = sign == '>';
    // A here-string is the input too.
    command->is_echo |= sign == '<';
    if (sign == '<' || sign == '>')
        return;
    end_command(command);
    *command = (struct command){.end = command->end,
                                .echoed = sign == '|' ? command->echoed : (struct word){0}};
}

void scan_words(const struct word *words, bool is_script, unsigned depth)
{
    struct command command = {.end = words->end, .has_script_next = is_script};
    for (struct word word = *words; word.text < words->end;) {
        word.end = word.text + strlen(word.text);
        if (word.end == word.text + 1 && strchr(SHELL_OPERATORS, *word.text)) {
            take_operator(&command, *word.text);
        } else {
            scan_text(&word, command.has_script_next);
            if (EXCHANGE(command.has_target_next, false))
                take_redirection_target(&command, &word);
            else
                take_word(&command, &word);
            if (strpbrk(word.text, " \t\n'\""))
                scan_script(&word, depth);
        }
        word.places += word.end + 1 - word.text;
        word.text = word.end + 1;
    }
    end_command(&command);
}
