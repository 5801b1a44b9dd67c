#include "agent/patching/hook_table.h"

#include <gnu/libc-version.h>

#include "arch/agent/hook_entries.h"

__attribute__((visibility("hidden"))) extern const char hook_entries[];

_Static_assert(sizeof(struct hook_copy) == HOOK_COPY_BYTES &&
                   offsetof(struct hook_copy, hook.replacement) == HOOK_REPLACEMENT_OFFSET &&
                   offsetof(struct hook_copy, hook.is_light) == HOOK_IS_LIGHT_OFFSET,
               "the entries' assembly reads these");

// Other threads walk the lists of copies, so a copy whose module is unloaded stays in its list,
// until another module takes it over.
struct hook_copy hook_copies[HOOK_ENTRIES];
static size_t copy_count;
static bool is_binding;
static struct added_hooks {
    struct hook *first;
    size_t count;
} added[4];
static size_t added_count;

// dlmopen loads a second libc.
SOLE_COPY(gnu_get_libc_version, IN_LIBC);

static size_t declared_count(void)
{
    return MIN((size_t)(__stop_hooks - __start_hooks), MAX_HOOKS);
}

static size_t hook_count(void)
{
    return declared_count() + added_count;
}

static struct hook *hook_at(size_t index)
{
    if (index < declared_count())
        return __start_hooks[index];
    const struct added_hooks *some = added;
    for (index -= declared_count(); index >= some->count; some++)
        index -= some->count;
    return &some->first[index];
}

bool hooks_add(struct hook *hooks, size_t count)
{
    struct added_hooks *place = added;
    while (place < added + COUNT_OF(added) && place->first)
        place++;
    if (place == added + COUNT_OF(added) || hook_count() + count > MAX_HOOKS)
        return false;
    *place = (struct added_hooks){.first = hooks, .count = count};
    added_count += count;
    return true;
}

static bool is_asked(const struct module *module, size_t index)
{
    return module->hooks_asked[index / 64] >> index % 64 & 1;
}

static unsigned glibc_minor_version(void)
{
    unsigned minor = 0;
    for (const char *digit = gnu_get_libc_version() + 2; *digit >= '0' && *digit <= '9'; digit++)
        minor = minor * 10 + (unsigned)(*digit - '0');
    return minor;
}

static bool is_sought(const struct hook *hook)
{
    return (!hook->address || hook->marks_sole_copy) && (!hook->wanted || *hook->wanted) &&
           (!hook->until_glibc || glibc_minor_version() < hook->until_glibc);
}

static bool has_any_prefix(const char *file_name, const char *prefixes)
{
    for (const char *prefix = prefixes; *prefix; prefix += text_length(prefix) + 1)
        if (text_after(file_name, prefix))
            return true;
    return false;
}

bool module_has_prefix(const struct module *module, const char *prefixes)
{
    return has_any_prefix(text_base_name(module->name), prefixes);
}

static const char *unless_of(const struct hook *hook, const struct module *module)
{
    return hook->unless && !(module->identity.flags & MODULE_RAN_UNOBSERVED) ? hook->unless : "";
}

size_t hooks_choose(struct module *module)
{
    const char *file_name =
        module->identity.flags & MODULE_MAIN ? MAIN_PROGRAM : text_base_name(module->name);
    const char *prefixes = NULL; // consecutive hooks mostly have the same
    bool is_there = false;
    size_t text_bytes = 0;
    for (size_t i = 0; i < hook_count(); i++) {
        const struct hook *hook = hook_at(i);
        if (hook->modules != prefixes)
            is_there = has_any_prefix(file_name, prefixes = hook->modules);
        if (is_there && is_sought(hook)) {
            module->hooks_asked[i / 64] |= UINT64_C(1) << i % 64;
            text_bytes += sizeof(HOOK_HIDDEN HOOK_REPLACE) + text_length(hook->name) + 1 +
                          text_length(unless_of(hook, module)) + 1;
        }
    }
    return text_bytes;
}

static const char *use_of(const struct hook *hook)
{
    const char *use = !hook->replacement                ? HOOK_HIDDEN HOOK_LOCATE
                      : hook->reports && *hook->reports ? HOOK_HIDDEN HOOK_REPORT
                      : hook->is_optional               ? HOOK_HIDDEN HOOK_TRY
                                                        : HOOK_HIDDEN HOOK_REPLACE;
    return hook->may_be_hidden ? use : text_after(use, HOOK_HIDDEN);
}

void hooks_add_to_request(struct module *module)
{
    for (size_t i = 0; i < hook_count(); i++) {
        if (!is_asked(module, i))
            continue;
        const struct hook *hook = hook_at(i);
        request_add_text(&module->pending, use_of(hook));
        request_add_text(&module->pending, hook->name);
        request_add_text(&module->pending, unless_of(hook, module));
    }
}

// NULL if there is no room.
static struct hook_copy *copy_for(struct hook *declared, const struct module *module)
{
    struct hook_copy *spare = NULL;
    for (struct hook_copy *copy = declared->copies; copy; copy = copy->next) {
        if (copy->module == module)
            return copy;
        spare = copy->module ? spare : copy;
    }
    if (!spare && copy_count < HOOK_ENTRIES) {
        spare = &hook_copies[copy_count++];
        // Not by assignment, for which clang calls memmove.
        memcpy(&spare->hook, declared, sizeof *declared);
        spare->next = declared->copies;
        STORE(declared->copies, spare);
    }
    if (spare)
        spare->module = module;
    return spare;
}

static bool is_second_copy(const struct module *module)
{
    const struct plan_hook *answer = plan_items(module->plan, PLAN_HOOKS),
                           *end = answer + plan_count(module->plan, PLAN_HOOKS);
    for (size_t i = 0; i < hook_count() && answer < end; i++) {
        const struct hook *hook = hook_at(i);
        if (is_asked(module, i) && (answer++)->address && hook->marks_sole_copy && hook->address &&
            !module_holds(module, hook->address))
            return true;
    }
    return false;
}

void hooks_bind(struct module *module, bool replace)
{
    const struct plan_hook *answer = plan_items(module->plan, PLAN_HOOKS),
                           *end = answer + plan_count(module->plan, PLAN_HOOKS);
    char *code = (char *)module->identity.code_address;
    bool is_second = is_second_copy(module), lacks_room = false;
    (void)EXCHANGE(is_binding, true);
    for (size_t i = 0; i < hook_count() && answer < end; i++) {
        if (!is_asked(module, i))
            continue;
        struct hook *hook = hook_at(i);
        const void *replacement = hook->replacement;
        uint64_t address = module->identity.bias + answer->address;
        if (answer->address && hook->in_every_copy) {
            struct hook_copy *copy = copy_for(hook, module);
            lacks_room |= !copy;
            hook = copy ? &copy->hook : NULL;
            replacement = copy ? hook_entries + (copy - hook_copies) * HOOK_ENTRY_BYTES : NULL;
        } else if (answer->address && !is_second && (!hook->address || hook->address == address)) {
            module->permanent = true;
        } else {
            hook = NULL;
        }

        bool placed = replace && answer->slot_offset;
        void *original = placed ? code + answer->original_offset : (void *)address;
        if (hook) {
            hook->address = address;
            hook->original = original;
            hook->is_traced = answer->is_traced;
        }
        if (placed)
            *(const void **)(code + answer->slot_offset) = hook ? replacement : original;
        answer++;
    }
    STORE(is_binding, false);
    if (is_second)
        session_note("calls to %s are missing: it is a second copy of a library of which kymo "
                     "can follow only the first",
                     module->name);
    if (lacks_room)
        session_note("calls to %s are missing: too many copies of libraries are hooked already",
                     module->name);
}

void hooks_note_taken(const struct module *module, uint64_t function)
{
    const struct plan_hook *answer = plan_items(module->plan, PLAN_HOOKS),
                           *end = answer + plan_count(module->plan, PLAN_HOOKS);
    for (size_t i = 0; i < hook_count() && answer < end; i++) {
        if (is_asked(module, i) && (answer++)->address == function && hook_at(i)->replacement) {
            session_note("calls to %s are not seen: a library or a debugger had patched it first",
                         hook_at(i)->name);
            return;
        }
    }
}

bool hooks_are_being_bound(void)
{
    return LOAD(is_binding);
}

static void unbind(struct hook *hook)
{
    hook->address = 0;
    hook->original = NULL;
    hook->cached_name = (struct cached_name){0};
}

void hooks_forget(const struct module *module)
{
    for (size_t i = 0; i < hook_count(); i++)
        if (module_holds(module, hook_at(i)->address))
            unbind(hook_at(i));
    for (size_t i = 0; i < copy_count; i++) {
        if (hook_copies[i].module == module) {
            unbind(&hook_copies[i].hook);
            hook_copies[i].module = NULL;
        }
    }
}

// Replacements that are still on some stack may call their original.
static void bypass(struct hook *hook)
{
    if (hook->address)
        hook->original = (void *)hook->address;
    hook->address = 0;
}

void hooks_reset(void)
{
    for (size_t i = 0; i < hook_count(); i++)
        bypass(hook_at(i));
    for (size_t i = 0; i < copy_count; i++)
        bypass(&hook_copies[i].hook);
}
