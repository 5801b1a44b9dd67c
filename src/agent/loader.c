#include "agent/loader.h"

#include <gnu/libc-version.h>
#include <sys/auxv.h>

#include "agent/hook.h"
#include "agent/module_image.h"
#include "agent/patch.h"
#include "agent/signals.h"
#include "agent/stack.h"
#include "agent/thread.h"

// From glibc 2.35 on, each namespace of dlmopen has one of these.
struct namespace
{
    struct r_debug debug;
    struct namespace *next;
};

// A program that names _r_debug gets a stale copy of it; its DT_DEBUG entry leads to the real one.
static const struct namespace *first_namespace(void)
{
    const struct link_map *program = _r_debug.r_map;
    for (const Elf64_Dyn *entry = program ? program->l_ld : NULL; entry && entry->d_tag != DT_NULL;
         entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            return (const struct namespace *)entry->d_un.d_ptr;
    return (const struct namespace *)&_r_debug;
}

static const struct namespace *next_namespace(const struct namespace *namespace)
{
    return namespace->debug.r_version >= 2 ? namespace->next : NULL;
}

// Both lists are in load order, so the search usually ends at its first step.
static struct module *find_known(const struct link_map *map, struct module *hint)
{
    for (int pass = 0; pass < 2; pass++)
        for (struct module *module = pass ? modules_first : hint; module; module = module->next)
            if (module->dynamic == (uintptr_t)map->l_ld && module->identity.bias == map->l_addr)
                return module;
    return NULL;
}

static void add_module(const struct link_map *map, bool at_start_up)
{
    struct module *module = module_add();
    if (!module)
        return;
    if (!module_image_read(module, map)) {
        module_remove(module);
        return;
    }
    if (map == first_namespace()->debug.r_map)
        module->identity.flags |= MODULE_MAIN;
    if (module_holds(module, agent.vdso_address))
        module->identity.flags |= MODULE_VDSO;
    if (module_holds(module, (uintptr_t)&agent)) {
        module->identity.flags |= MODULE_AGENT;
        char *at = agent.path, *limit = at + sizeof agent.path;
        long directory_bytes = *module->name == '/' ? 0 : SYS(getcwd, at, sizeof agent.path);
        if (directory_bytes > 0)
            at = text_append(at + directory_bytes - 1, limit, "/");
        text_append(at, limit, module->name);
    }
    module->permanent =
        at_start_up || module->identity.flags & (MODULE_MAIN | MODULE_VDSO | MODULE_AGENT);
}

static void forget_module(struct module *module, bool readers_gone)
{
    struct letter letter = letter_begin(REQUEST_MODULE_UNLOADED, 0);
    if (letter.request) {
        letter.request->module = module->identity;
        letter_send(&letter, false);
    }
    for (struct hook *const *hook = __start_hooks; hook < __stop_hooks; hook++)
        if (module_holds(module, (*hook)->address))
            (*hook)->address = 0;
    if (readers_gone)
        patch_release(module);
    module_remove(module);
}

void loader_scan(bool at_start_up)
{
    for (struct module *module = modules_first; module; module = module->next)
        module->seen = false;
    struct module *hint = modules_first;
    for (const struct namespace *space = first_namespace(); space; space = next_namespace(space)) {
        for (const struct link_map *map = space->debug.r_map; map; map = map->l_next) {
            struct module *known = find_known(map, hint);
            if (known) {
                known->seen = true;
                hint = known->next;
            } else if (map->l_ld) {
                add_module(map, at_start_up);
            }
        }
    }

    bool readers_gone = modules_publish(false), any_removed = false;
    struct module *next;
    for (struct module *module = modules_first; module; module = next) {
        next = module->next;
        if (!module->seen) {
            forget_module(module, readers_gone);
            any_removed = true;
        }
    }
    if (any_removed) {
        stack_forget_rules();
        names_forget_literals();
    }
}

bool loader_is_at_rest(void)
{
    for (const struct namespace *space = first_namespace(); space; space = next_namespace(space))
        if (space->debug.r_state != RT_CONSISTENT)
            return false;
    return true;
}

void loader_start_over(void)
{
    for (struct module *module = modules_first; module; module = module->next) {
        if (module->plan && !(module->identity.flags & MODULE_REWRITTEN))
            patch_undo(module);
        module->announced = module->plan_pending = false;
        memset(module->hooks_asked, 0, sizeof module->hooks_asked);
    }
    // Replacements that are still on some stack may call their original.
    for (struct hook *const *hook = __start_hooks; hook < __stop_hooks; hook++) {
        if ((*hook)->address)
            (*hook)->original = (void *)(*hook)->address;
        (*hook)->address = 0;
    }
    stack_forget_rules();
}

static unsigned glibc_minor_version(void)
{
    unsigned minor = 0;
    for (const char *digit = gnu_get_libc_version() + 2; *digit >= '0' && *digit <= '9'; digit++)
        minor = minor * 10 + (unsigned)(*digit - '0');
    return minor;
}

static bool hook_is_sought(const struct hook *hook)
{
    return !hook->address && (!hook->wanted || *hook->wanted) &&
           (!hook->until_glibc || glibc_minor_version() < hook->until_glibc);
}

static bool has_any_prefix(const char *file_name, const char *prefixes)
{
    for (const char *prefix = prefixes; *prefix; prefix += text_length(prefix) + 1)
        if (text_after(file_name, prefix))
            return true;
    return false;
}

static void ask_for_plan(struct module *module)
{
    const char *file_name =
        module->identity.flags & MODULE_MAIN ? MAIN_PROGRAM : text_base_name(module->name);
    size_t count = MIN((size_t)(__stop_hooks - __start_hooks), MAX_HOOKS),
           text_bytes = text_length(module->name) + 1;
    const char *prefixes = NULL; // neighbours mostly have the same
    bool is_there = false;
    for (size_t i = 0; i < count; i++) {
        if (__start_hooks[i]->modules != prefixes)
            is_there = has_any_prefix(file_name, prefixes = __start_hooks[i]->modules);
        if (is_there && hook_is_sought(__start_hooks[i])) {
            module->hooks_asked[i / 64] |= UINT64_C(1) << i % 64;
            text_bytes += sizeof HOOK_REPLACE + text_length(__start_hooks[i]->name) + 1;
        }
    }
    module->announced = true;
    module->letter = letter_begin(REQUEST_MODULE_LOADED, text_bytes);
    if (!module->letter.request)
        return;
    module->letter.request->module = module->identity;
    letter_add_text(&module->letter, module->name);
    for (size_t i = 0; i < count; i++) {
        if (module->hooks_asked[i / 64] >> i % 64 & 1) {
            const struct hook *hook = __start_hooks[i];
            letter_add_text(&module->letter, !hook->replacement                ? HOOK_LOCATE
                                             : hook->reports && *hook->reports ? HOOK_REPORT
                                                                               : HOOK_REPLACE);
            letter_add_text(&module->letter, hook->name);
        }
    }
    letter_send(&module->letter, true);
}

static void report_patching(const struct module *module, enum patch_outcome outcome)
{
    struct letter letter = letter_begin(REQUEST_MODULE_PATCHED, 0);
    if (!letter.request)
        return;
    letter.request->module = module->identity;
    letter.request->outcome = outcome;
    letter_send(&letter, false);
}

static void receive_plan(struct module *module)
{
    struct arena_view *arena = &agent.session->arena;
    const struct request *answer = module->letter.request;
    module->identity.file = answer->module.file;
    module->identity.first_probe = answer->module.first_probe;
    module->plan_pending = module->plan != NULL;

    const struct piece *piece = arena_at(arena, answer->answer, sizeof *piece);
    unsigned size_class = piece ? piece->size_class : ARENA_CLASSES;
    uint64_t size = size_class < ARENA_CLASSES ? arena_class_bytes(size_class) : 0;
    if (arena_at(arena, answer->answer, size)) {
        module->plan_pending =
            patch_receive(module, (const struct plan *)(piece + 1), size - sizeof *piece);
        if (!module->plan_pending)
            report_patching(module, PATCH_NO_MEMORY);
        SYS(madvise, (const char *)piece + CPU_PAGE_BYTES, size - CPU_PAGE_BYTES, MADV_REMOVE);
        arena_give(arena, answer->answer, size_class);
    }
    letter_discard(&module->letter);
}

void loader_fetch_plans(void)
{
    for (struct module *module = modules_first; module; module = module->next) {
        if (!module->announced) {
            module_image_bind_user_api(module);
            ask_for_plan(module);
        }
    }
    bool any_plan = false;
    for (struct module *module = modules_first; module; module = module->next) {
        if (letter_await(&module->letter))
            receive_plan(module);
        else if (module->letter.request)
            session_count(FAILURE_REQUEST_DROPPED);
        module->letter.request = NULL;
        any_plan |= module->plan_pending;
    }
    if (any_plan)
        modules_publish(false);
}

void loader_apply_plans(void)
{
    for (struct module *module = modules_first; module; module = module->next)
        if (EXCHANGE(module->plan_pending, false))
            report_patching(module, patch_apply(module));
}

void loader_drop_plans(enum patch_outcome reason)
{
    for (struct module *module = modules_first; module; module = module->next) {
        if (EXCHANGE(module->plan_pending, false)) {
            patch_bind_hooks(module);
            report_patching(module, reason);
        }
    }
}

// The loader calls this empty function for the sake of debuggers, under its lock: before it adds
// or removes modules, and again when its list is consistent.
void _dl_debug_state(void);
HOOK(void, _dl_debug_state, (void), .modules = "ld-\0ld.so\0")
{
    ORIGINAL(_dl_debug_state)();
    thread_current();
    bool deleting = false;
    for (const struct namespace *space = first_namespace(); space; space = next_namespace(space))
        deleting |= space->debug.r_state == RT_DELETE;
    uint64_t mask = signals_block_all();
    if (deleting) {
        modules_publish(true);
    } else if (loader_is_at_rest()) {
        loader_scan(false);
        loader_fetch_plans();
        loader_apply_plans();
    }
    signals_restore(mask);
}
