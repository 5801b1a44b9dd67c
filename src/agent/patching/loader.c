#include "agent/patching/loader.h"

#include <sys/auxv.h>

#include "agent/events/names.h"
#include "agent/notifiers.h"
#include "agent/patching/hook_table.h"
#include "agent/patching/module_image.h"
#include "agent/patching/patch.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/stack.h"
#include "agent/threads/thread.h"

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

// The loader's list and ours are both in load order, so the search usually ends at `hint`.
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
    struct pending_request pending = request_begin(REQUEST_MODULE_UNLOADED, 0);
    if (pending.request) {
        pending.request->module = module->identity;
        request_send(&pending, false);
    }
    hooks_forget(module);
    if (readers_gone) {
        patch_release(module);
        module_release_rules(module);
    }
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
        names_forget_recent();
        NOTIFY(modules_unloaded);
    }
}

bool loader_is_consistent(void)
{
    for (const struct namespace *space = first_namespace(); space; space = next_namespace(space))
        if (space->debug.r_state != RT_CONSISTENT)
            return false;
    return true;
}

void loader_reset(void)
{
    for (struct module *module = modules_first; module; module = module->next) {
        if (module->plan && !(module->identity.flags & MODULE_REWRITTEN))
            patch_undo(module);
        if (!module->announced)
            module->identity.flags |= MODULE_RAN_UNOBSERVED;
        module->announced = module->plan_pending = false;
        memset(module->hooks_asked, 0, sizeof module->hooks_asked);
    }
    hooks_reset();
    stack_forget_rules();
}

static void ask_for_plan(struct module *module)
{
    size_t text_bytes = text_length(module->name) + 1 + hooks_choose(module);
    module->announced = true;
    module->pending = request_begin(REQUEST_MODULE_LOADED, text_bytes);
    if (!module->pending.request)
        return;
    module->pending.request->module = module->identity;
    request_add_text(&module->pending, module->name);
    hooks_add_to_request(module);
    request_send(&module->pending, true);
}

static void report_patching(const struct module *module, enum patch_outcome outcome)
{
    struct pending_request pending = request_begin(REQUEST_MODULE_PATCHED, 0);
    if (!pending.request)
        return;
    pending.request->module = module->identity;
    pending.request->outcome = outcome;
    request_send(&pending, false);
}

static void receive_plan(struct module *module)
{
    struct arena_view *arena = &agent.session->arena;
    const struct request *answer = module->pending.request;
    module->identity.file = answer->module.file;
    module->identity.first_probe = answer->module.first_probe;
    module->plan_pending = module->plan != NULL;
    module_receive_rules(module, answer->extra_rules);

    const struct arena_node *node = arena_at(arena, answer->answer, sizeof *node);
    unsigned size_class = node ? node->size_class : ARENA_CLASSES;
    uint64_t size = size_class < ARENA_CLASSES ? arena_class_bytes(size_class) : 0;
    if (arena_at(arena, answer->answer, size)) {
        module->plan_pending =
            patch_receive(module, (const struct plan *)(node + 1), size - sizeof *node);
        if (!module->plan_pending)
            report_patching(module, PATCH_NO_MEMORY);
        module_return_answer(answer->answer, size_class);
    }
    request_discard(&module->pending);
}

void loader_fetch_plans(void)
{
    for (struct module *module = modules_first; module; module = module->next) {
        if (!module->announced) {
            NOTIFY(module_load, module);
            ask_for_plan(module);
        }
    }
    // The recorder answers in turn, so this sleep is mostly the only one.
    struct module *last = NULL;
    for (struct module *module = modules_first; module; module = module->next)
        last = module->pending.request ? module : last;
    if (last)
        request_await(&last->pending);
    bool any_plan = false;
    for (struct module *module = modules_first; module; module = module->next) {
        if (request_await(&module->pending))
            receive_plan(module);
        else if (module->pending.request)
            session_count(FAILURE_REQUEST_DROPPED);
        module->pending.request = NULL;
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
            hooks_bind(module, false);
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
    } else if (loader_is_consistent()) {
        loader_scan(false);
        loader_fetch_plans();
        loader_apply_plans();
    }
    signals_restore(mask);
}
