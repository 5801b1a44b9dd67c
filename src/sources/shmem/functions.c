#include "sources/shmem/functions.h"

#include "agent/memory.h"
#include "agent/session.h"

// The sets of types that the standard defines a function for.
enum type_set {
    NO_TYPE = 1 << 0,
    SIZED = 1 << 1,      // by a number of bits, or "mem"
    WORD_SIZED = 1 << 2, // 32 and 64
    MEMORY = 1 << 3,
    CHARS = 1 << 4,
    SHORTS = 1 << 5,
    INTEGERS = 1 << 6,
    REALS = 1 << 7,
    LONG_REAL = 1 << 8,
    COMPLEX = 1 << 9,
    STANDARD = CHARS | SHORTS | INTEGERS | REALS | LONG_REAL,
    FLOATING = REALS | LONG_REAL | COMPLEX,
};

// These have no pointers, which every process would have to relocate.
// clang-format off
static const struct type {
    char name[12];
    uint8_t bytes;
    uint16_t sets;
} types[] = {
    {"", 0, NO_TYPE}, {"mem", 1, SIZED | MEMORY}, {"8", 1, SIZED}, {"16", 2, SIZED},
    {"32", 4, SIZED | WORD_SIZED}, {"64", 8, SIZED | WORD_SIZED}, {"128", 16, SIZED},
    {"char", 1, CHARS}, {"schar", 1, CHARS}, {"uchar", 1, CHARS}, {"int8", 1, CHARS}, {"uint8", 1, CHARS},
    {"short", 2, SHORTS}, {"ushort", 2, SHORTS}, {"int16", 2, SHORTS}, {"uint16", 2, SHORTS},
    {"int", 4, INTEGERS}, {"uint", 4, INTEGERS}, {"int32", 4, INTEGERS}, {"uint32", 4, INTEGERS},
    {"long", 8, INTEGERS}, {"ulong", 8, INTEGERS}, {"longlong", 8, INTEGERS}, {"ulonglong", 8, INTEGERS},
    {"int64", 8, INTEGERS}, {"uint64", 8, INTEGERS}, {"size", 8, INTEGERS}, {"ptrdiff", 8, INTEGERS},
    {"float", 4, REALS}, {"double", 8, REALS}, {"longdouble", 16, LONG_REAL},
    {"complexf", 8, COMPLEX}, {"complexd", 16, COMPLEX},
};

enum {
    PUTS = SHMEM_SENDS,
    GETS = SHMEM_RECEIVES,
    SWAPS = PUTS | GETS,
    BARRIER = SHMEM_COLLECTIVE | SHMEM_NEEDS_ALL,
    GATHERS = BARRIER | SWAPS | SHMEM_RECEIVES_EACH,
    TRANSPOSES = GATHERS | SHMEM_SENDS_EACH,
};

#define TRANSFERS(name, suffix, roles, traits) \
    {"shmem_@%_" name suffix, roles, STANDARD, traits}, {"shmem_@" name "%" suffix, roles, SIZED, traits}
#define FETCHING(name, roles, sets, traits) \
    {"shmem_@%_atomic_" name, roles, sets, traits}, {"shmem_@%_atomic_" name "_nbi", "-" roles, sets, traits}
#define UPDATES(name, roles) \
    {"shmem_@%_atomic_" name, roles, INTEGERS, PUTS}, FETCHING("fetch_" name, roles, INTEGERS, SWAPS)
#define WATCHES(name, traits) \
    {"shmem_%_" name, "w", SHORTS | INTEGERS, traits}, {"shmem_%_" name "_vector", "w", SHORTS | INTEGERS, traits}
#define COLLECTIVES(name, roles, traits) \
    {"shmem_" name "%", "--" roles "s", WORD_SIZED, traits}, {"shmem_%_" name, "t--" roles, STANDARD, traits}, \
    {"shmem_" name "%", "t--" roles, MEMORY, traits}
#define REDUCTIONS(name, sets) \
    {"shmem_%_" name "_to_all", "--is", sets, BARRIER | SWAPS}, {"shmem_%_" name "_reduce", "t--n", sets, BARRIER | SWAPS}

// In a name, % is the type, and @ is nothing or "ctx_", which has a context as its first argument.
// Beside the letters of SHMEM_ROLES, v is a value of the type, and - an argument that does not matter.
static const struct family {
    char name[36], roles[10];
    uint16_t sets, traits;
} families[] = {
    {"shmem_init", "", NO_TYPE, SHMEM_INITIALIZES}, {"shmem_init_thread", "", NO_TYPE, SHMEM_INITIALIZES | SHMEM_GIVES_ERROR},
    {"start_pes", "", NO_TYPE, SHMEM_INITIALIZES}, {"shmem_global_exit", "", NO_TYPE, SHMEM_ABORTS},
    {"shmem_finalize", "", NO_TYPE, SHMEM_COLLECTIVE | SHMEM_FINALIZES},
    {"shmem_malloc", "", NO_TYPE, SHMEM_COLLECTIVE | SHMEM_ALLOCATES}, {"shmem_calloc", "", NO_TYPE, SHMEM_COLLECTIVE | SHMEM_ALLOCATES},
    {"shmem_align", "", NO_TYPE, SHMEM_COLLECTIVE | SHMEM_ALLOCATES}, {"shmalloc", "", NO_TYPE, SHMEM_COLLECTIVE | SHMEM_ALLOCATES},
    {"shmem_malloc_with_hints", "", NO_TYPE, SHMEM_COLLECTIVE}, {"shmem_realloc", "", NO_TYPE, SHMEM_COLLECTIVE},
    {"shmem_free", "", NO_TYPE, SHMEM_COLLECTIVE}, {"shfree", "", NO_TYPE, SHMEM_COLLECTIVE},
    {"shmem_ctx_create", "", NO_TYPE, 0}, {"shmem_ctx_destroy", "", NO_TYPE, 0},
    {"shmem_team_create_ctx", "t", NO_TYPE, SHMEM_MAKES_CONTEXT}, {"shmem_team_destroy", "", NO_TYPE, 0},
    {"shmem_team_split_strided", "t", NO_TYPE, SHMEM_COLLECTIVE}, {"shmem_team_split_2d", "t", NO_TYPE, SHMEM_COLLECTIVE},

    TRANSFERS("put", "", "a-np", PUTS), TRANSFERS("put", "_nbi", "a-np", PUTS), TRANSFERS("iput", "", "a---np", PUTS),
    TRANSFERS("put", "_signal", "--ng--p", PUTS), TRANSFERS("put", "_signal_nbi", "--ng--p", PUTS),
    TRANSFERS("get", "", "--np", GETS), TRANSFERS("get", "_nbi", "--np", GETS), TRANSFERS("iget", "", "----np", GETS),
    {"shmem_@%_p", "avp", STANDARD, PUTS}, {"shmem_@%_g", "-p", STANDARD, GETS},
    {"shmem_@quiet", "", NO_TYPE, 0}, {"shmem_@fence", "", NO_TYPE, 0},

    {"shmem_@%_atomic_set", "avp", INTEGERS | REALS, PUTS}, FETCHING("fetch", "-p", INTEGERS | REALS, GETS),
    FETCHING("swap", "avp", INTEGERS | REALS, SWAPS), FETCHING("compare_swap", "avvp", INTEGERS, SWAPS),
    UPDATES("inc", "ap"), UPDATES("add", "avp"), UPDATES("and", "avp"), UPDATES("or", "avp"), UPDATES("xor", "avp"),
    {"shmem_%_set", "avp", INTEGERS | REALS, PUTS}, {"shmem_%_fetch", "-p", INTEGERS | REALS, GETS},
    {"shmem_%_swap", "avp", INTEGERS | REALS, SWAPS}, {"shmem_%_cswap", "avvp", INTEGERS, SWAPS},
    {"shmem_%_inc", "ap", INTEGERS, PUTS}, {"shmem_%_finc", "ap", INTEGERS, SWAPS},
    {"shmem_%_add", "avp", INTEGERS, PUTS}, {"shmem_%_fadd", "avp", INTEGERS, SWAPS},

    {"shmem_wait", "w", NO_TYPE, 0}, {"shmem_wait_until", "w", NO_TYPE, 0}, {"shmem_signal_wait_until", "w", NO_TYPE, 0},
    {"shmem_%_wait", "w", SHORTS | INTEGERS, 0}, {"shmem_%_wait_until", "w", SHORTS | INTEGERS, 0},
    WATCHES("wait_until_all", 0), WATCHES("wait_until_some", 0), WATCHES("wait_until_any", SHMEM_GIVES_INDEX),
    {"shmem_%_test", "w", SHORTS | INTEGERS, SHMEM_POLLS}, WATCHES("test_all", SHMEM_POLLS),
    WATCHES("test_some", SHMEM_POLLS), WATCHES("test_any", SHMEM_POLLS | SHMEM_GIVES_INDEX),
    {"shmem_set_lock", "w", NO_TYPE, SHMEM_OF_LOCK}, {"shmem_clear_lock", "a", NO_TYPE, SHMEM_OF_LOCK},
    {"shmem_test_lock", "w", NO_TYPE, SHMEM_OF_LOCK | SHMEM_POLLS | SHMEM_GIVES_ERROR},

    {"shmem_barrier_all", "", NO_TYPE, BARRIER}, {"shmem_sync_all", "", NO_TYPE, BARRIER},
    {"shmem_barrier", "s", NO_TYPE, BARRIER}, {"shmem_sync", "s", NO_TYPE, BARRIER},
    {"shmem_sync_deprecated", "s", NO_TYPE, BARRIER}, {"shmem_team_sync", "t", NO_TYPE, BARRIER},
    COLLECTIVES("broadcast", "nr", SHMEM_COLLECTIVE | SWAPS), COLLECTIVES("collect", "n", SHMEM_COLLECTIVE | PUTS),
    COLLECTIVES("fcollect", "n", GATHERS), COLLECTIVES("alltoall", "n", TRANSPOSES), COLLECTIVES("alltoalls", "--n", TRANSPOSES),
    REDUCTIONS("and", CHARS | SHORTS | INTEGERS), REDUCTIONS("or", CHARS | SHORTS | INTEGERS),
    REDUCTIONS("xor", CHARS | SHORTS | INTEGERS), REDUCTIONS("min", STANDARD), REDUCTIONS("max", STANDARD),
    REDUCTIONS("sum", STANDARD | COMPLEX), REDUCTIONS("prod", STANDARD | COMPLEX),
};
// clang-format on

static void function_make(struct shmem_function *function, const struct family *family,
                          const struct type *type, bool has_context)
{
    char *at = function->name, *limit = at + sizeof function->name;
    for (const char *letter = family->name; *letter; letter++)
        at = text_append(at, limit,
                         *letter == '%'   ? type->name
                         : *letter != '@' ? (const char[]){*letter, 0}
                         : has_context    ? "ctx_"
                                          : "");
#define SHMEM_ROLE_LETTER(constant, letter) letter,
    static const char letters[] = {SHMEM_ROLES(SHMEM_ROLE_LETTER)};
    uint8_t position = function->argument_of[ROLE_CONTEXT] = has_context;
    for (const char *letter = family->roles; *letter; letter++) {
        if (*letter != 'v' || !(type->sets & FLOATING))
            position++;
        for (size_t role = 0; role < SHMEM_ROLE_COUNT; role++)
            if (letters[role] == *letter)
                function->argument_of[role] = position;
    }
    function->element_bytes = type->bytes;
    function->traits = family->traits | (type->sets & FLOATING ? SHMEM_USES_FLOATS : 0);
}

// Without `functions`, only counts them.
static size_t functions_make(struct shmem_function *functions)
{
    size_t count = 0;
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        int forms = text_after(family->name, "shmem_@") ? 2 : 1;
        for (const struct type *type = types; type < types + COUNT_OF(types); type++)
            for (int form = 0; form < forms && type->sets & family->sets; form++, count++)
                if (functions)
                    function_make(&functions[count], family, type, form);
    }
    return count;
}

void shmem_functions_hook(long (*replacement)(struct hook_call *))
{
    static bool is_done;
    if (EXCHANGE(is_done, true))
        return;
    size_t count = functions_make(NULL);
    struct hook *hooks = sys_map(count * (sizeof *hooks + sizeof(struct shmem_function)));
    if (hooks) {
        struct shmem_function *functions = (struct shmem_function *)(hooks + count);
        functions_make(functions);
        for (size_t i = 0; i < count; i++) {
            hooks[i].name = functions[i].name;
            hooks[i].replacement = (void *)replacement;
            hooks[i].in_every_copy = true;
            hooks[i].modules = SHMEM_MODULES;
            hooks[i].wanted = hooks[i].reports = &agent.options.shmem;
        }
    }
    if (!hooks || !hooks_add(hooks, count))
        session_note("OpenSHMEM calls are missing: there is no room for their hooks", "");
}
