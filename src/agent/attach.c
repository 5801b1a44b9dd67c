// Lets `kymo attach` begin a session in a running process. It calls these with all threads stopped.
#include "wire/attach.h"

#include "agent/patching/loader.h"
#include "agent/patching/patch.h"
#include "agent/sampling/sampler.h"
#include "agent/sampling/signals.h"
#include "agent/threads/lifecycle.h"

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

__attribute__((visibility("default"))) long kymo_attach_process(const struct endpoint *endpoint,
                                                                uint64_t *pcs, size_t count)
{
    if (session_alive())
        return ATTACH_TAKEN;
    sampler_cancel_pending();
    if (!loader_is_consistent() || any_in_our_code(pcs, count))
        return ATTACH_AGAIN;
    loader_scan(false);
    loader_reset();
    thread_drop_spares();
    agent.endpoint = *endpoint;
    agent.standalone_pid = 0;
    agent.arguments = agent.environment = NULL;
    uint32_t earlier_signal = signals_claimed() ? agent.options.sample_signal : 0;
    bool joined = session_join(HANDSHAKE_ATTACH, NULL);
    // Only the first session's signal has our handler. A sample by another would end the process.
    if (earlier_signal && EXCHANGE(agent.options.sample_signal, earlier_signal) != earlier_signal)
        session_note("samples came by the signal of the first recording of this process, since "
                     "--sampling-signal cannot be changed after that",
                     "");
    if (!joined)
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
    sampler_cancel_pending();
    return session_alive() ? thread_adopt_running(mask, stack_low, stack_high) : mask;
}
