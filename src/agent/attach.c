#include "wire/attach.h"

#include "agent/loader.h"
#include "agent/patch.h"
#include "agent/sampler.h"

// An earlier recorder's patches can only be taken out from under threads that are not in them.
static bool any_in_our_code(const uint64_t *pcs, size_t count)
{
    for (const struct module *module = modules_first; module; module = module->next)
        for (size_t i = 0; i < count; i++)
            if (module->identity.flags & MODULE_AGENT
                    ? module_holds(module, pcs[i])
                    : module->patched && patch_holds(module, pcs[i]))
                return true;
    return false;
}

__attribute__((visibility("default"))) long kymo_attach_process(const struct ticket *ticket,
                                                                uint64_t *pcs, size_t count)
{
    if (session_alive())
        return ATTACH_TAKEN;
    if (!loader_is_at_rest() || any_in_our_code(pcs, count))
        return ATTACH_AGAIN;
    loader_scan(false);
    loader_start_over();
    thread_drop_spares();
    agent.ticket = *ticket;
    agent.standalone_pid = 0;
    agent.arguments = agent.environment = NULL;
    if (!session_join(HELLO_ATTACH, NULL))
        return ATTACH_NO_RECORDER;

    loader_fetch_plans();
    loader_apply_plans();
    for (const struct module *module = modules_first; module; module = module->next)
        for (size_t i = 0; module->patched && i < count; i++)
            if (module_holds(module, pcs[i]))
                pcs[i] = patch_relocate(module, pcs[i]);
    sampler_install();
    return ATTACH_DONE;
}

__attribute__((visibility("default"))) uint64_t
kymo_attach_thread(uint64_t mask, uint64_t stack_low, uint64_t stack_high)
{
    return session_alive() ? thread_adopt_running(mask, stack_low, stack_high) : mask;
}
