#include "sources/cuda/tool/sharing.h"

#include <pthread.h>
#include <unistd.h>

#include "sources/cuda/tool/activities.h"
#include "sources/cuda/tool/search.h"

#define LOCK_TRY_US 10000
#define MOST_LOCK_TRIES 50

typedef void callback(void *data, int domain, uint32_t id, const void *event);

// CUPTI calls the program back, and the driver may start inside a call of CUPTI.
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static struct {
    uint64_t module_address; // of the copy that is bound
    struct refusal refusal;  // once it is set, kymo does not begin to trace
    void *subscriber;
    const struct tracer *tracer; // NULL unless it traces
    bool wants[DOMAIN_RUNTIME + 1][CALLBACK_IDS];
} own;

static struct {
    bool has_called, is_subscribed;
    callback *callback;
    void *data;
    bool wants[DOMAINS][CALLBACK_IDS];
} program;

static void dispatch(UNUSED void *data, int domain, uint32_t id, const void *event)
{
    bool is_call = domain == DOMAIN_DRIVER || domain == DOMAIN_RUNTIME,
         is_listed = (unsigned)domain < DOMAINS && id < CALLBACK_IDS;
    if (is_call && own_calls)
        return;
    const struct tracer *tracer = LOAD(own.tracer);
    if (tracer && is_call && is_listed && own.wants[domain][id])
        tracer->on_call(domain, id, event);
    if (tracer && domain == DOMAIN_STATE && id == STATE_FATAL_ERROR)
        kymo_source_note("CUDA was traced only until CUPTI gave up with %s",
                         cupti_status_text(((const struct state_event *)event)->status));
    callback *theirs = LOAD(program.callback);
    if (theirs && (!is_listed || LOAD(program.wants[domain][id])))
        theirs(program.data, domain, id, event);
}

// A callback that nobody wants is turned off in CUPTI, where it then costs nothing.
static int enable_own_callbacks(void)
{
    for (int domain = DOMAIN_DRIVER; domain <= DOMAIN_RUNTIME; domain++) {
        int status = OWN_CALL(cupti.EnableDomain(1, own.subscriber, domain));
        if (status)
            return status;
        for (uint32_t id = 1; id < CALLBACK_IDS; id++)
            if (!own.wants[domain][id] && !program.wants[domain][id])
                OWN_CALL(cupti.EnableCallback(0, own.subscriber, domain, id));
    }
    return 0;
}

static int begin_tracing(const struct tracer *tracer)
{
    int status =
        own.subscriber ? 0 : OWN_CALL(cupti.Subscribe(&own.subscriber, (void *)dispatch, NULL));
    if (status) {
        own.subscriber = NULL;
        return status;
    }
    for (int domain = DOMAIN_DRIVER; domain <= DOMAIN_RUNTIME; domain++)
        for (uint32_t id = 1; id < CALLBACK_IDS; id++) {
            const char *name = NULL;
            own.wants[domain][id] = cupti.GetCallbackName(domain, id, &name) != 0 || !name ||
                                    tracer->wants(domain, id, name);
        }
    if ((status = activities_start()) || (status = enable_own_callbacks()))
        return status;
    OWN_CALL(cupti.EnableCallback(1, own.subscriber, DOMAIN_STATE, STATE_FATAL_ERROR));
    STORE(own.tracer, tracer);
    return 0;
}

static void end_tracing(void)
{
    activities_stop();
    STORE(own.tracer, NULL);
    if (own.subscriber && !program.is_subscribed)
        OWN_CALL(cupti.Unsubscribe(EXCHANGE(own.subscriber, NULL)));
}

// Only if all its functions are its own, and not those of a library that it needs.
static struct refusal bind_copy(void *library, uint64_t module_address)
{
    Dl_info place = {0};
    if (library)
        dladdr(dlsym(library, "cuptiSubscribe"), &place);
    if (module_address && (uintptr_t)place.dli_fbase != module_address)
        return (struct refusal){"the program has CUPTI linked into it, and uses that itself", ""};
    struct refusal refusal = cupti_bind(library);
    if (!refusal.reason)
        own.module_address = (uintptr_t)place.dli_fbase;
    return refusal;
}

static struct refusal start(const struct tracer *tracer)
{
    if (own.refusal.reason)
        return own.refusal;
    if (!own.module_address) {
        void *library = cupti_open();
        struct refusal refusal =
            library
                ? bind_copy(library, 0)
                : (struct refusal){"no %s that fits the driver was found; set CUDA_HOME, or put "
                                   "its folder on LD_LIBRARY_PATH",
                                   "libcupti"};
        if (refusal.reason)
            return refusal;
    }
    int status = begin_tracing(tracer);
    if (!status)
        return (struct refusal){0};
    end_tracing();
    return (struct refusal){"CUPTI answered %s", cupti_status_text(status)};
}

struct refusal sharing_start(const struct tracer *tracer)
{
    pthread_mutex_lock(&lock);
    struct refusal refusal = start(tracer);
    pthread_mutex_unlock(&lock);
    return refusal;
}

void sharing_add_unified(void *context)
{
    uint32_t device = 0;
    cupti.GetDeviceId(context, &device);
    pthread_mutex_lock(&lock);
    if (own.tracer)
        activities_add_unified(device);
    pthread_mutex_unlock(&lock);
}

static void settle_if_free(void)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    activities_settle();
    pthread_mutex_unlock(&lock);
}

// No flush that may give the program a buffer holds the lock: its callback may call CUPTI.
void sharing_flush(void)
{
    activities_flush();
    settle_if_free();
}

void sharing_finish(void)
{
    // Another thread may be stuck in CUPTI.
    for (int tries = 0; pthread_mutex_trylock(&lock) != 0; tries++) {
        if (tries == MOST_LOCK_TRIES)
            return;
        usleep(LOCK_TRY_US);
    }
    activities_finish();
    pthread_mutex_unlock(&lock);
}

static int forward(const struct cupti_call *call)
{
    return OWN_CALL(call->original(call->a, call->b, call->c, call->d));
}

static int subscribe(const struct cupti_call *call)
{
    void **handle = (void **)call->a;
    if (!handle || program.is_subscribed)
        return forward(call);
    int status = own.subscriber ? 0 : OWN_CALL(call->original(call->a, (long)dispatch, 0, call->d));
    if (status)
        return status;
    *handle = own.subscriber = own.subscriber ? own.subscriber : *handle;
    program.is_subscribed = true;
    program.data = (void *)call->c;
    STORE(program.callback, (callback *)call->b);
    return 0;
}

static void forget_subscription(void)
{
    STORE(program.callback, NULL);
    if (EXCHANGE(program.is_subscribed, false))
        memset(program.wants, 0, sizeof program.wants);
    if (own.tracer)
        enable_own_callbacks();
}

static int unsubscribe(const struct cupti_call *call)
{
    if (!program.is_subscribed)
        return STATUS_INVALID_PARAMETER;
    forget_subscription();
    if (own.tracer)
        return 0;
    own.subscriber = NULL;
    return forward(call);
}

// While kymo traces, what the program turns off stays on in CUPTI.
static int enable_callbacks(const struct cupti_call *call)
{
    bool is_on = (uint32_t)call->a, is_all = call->action == ACTION_ENABLE_DOMAINS,
         is_one = call->action == ACTION_ENABLE_CALLBACK;
    uint32_t domain = is_all ? 0 : (uint32_t)call->c, id = is_one ? (uint32_t)call->d : 0;
    if (domain >= DOMAINS || id >= CALLBACK_IDS)
        return forward(call);
    int status = is_on || !own.tracer ? forward(call) : 0;
    if (!status)
        memset((bool *)program.wants + (size_t)domain * CALLBACK_IDS + id, is_on,
               is_all   ? sizeof program.wants
               : is_one ? 1
                        : CALLBACK_IDS);
    return status;
}

static int ask_callback(const struct cupti_call *call)
{
    uint32_t domain = (uint32_t)call->c, id = (uint32_t)call->d;
    int status = forward(call);
    if (!status && domain < DOMAINS && id < CALLBACK_IDS)
        *(uint32_t *)call->a = program.wants[domain][id];
    return status;
}

static void give_way(const char *reason)
{
    own.refusal = (struct refusal){reason, ""};
    if (!own.tracer)
        return;
    end_tracing();
    kymo_source_note("CUDA was traced only in part: %s", reason);
}

static int finalize(const struct cupti_call *call)
{
    if (own.tracer && activities_end_for_program()) {
        forget_subscription();
        return 0;
    }
    if (own.tracer)
        give_way("the program took CUPTI for itself, and then shut it down");
    int status = forward(call);
    forget_subscription();
    activities_forget();
    own.subscriber = NULL;
    return status;
}

// The driver serves one copy of CUPTI. If the program calls another, that one has to get it.
static bool concerns_bound_copy(const struct cupti_call *call)
{
    if (!own.module_address && !own.refusal.reason) {
        own.refusal = bind_copy(
            *call->module_path ? dlopen(call->module_path, RTLD_LAZY | RTLD_NOLOAD) : NULL,
            call->module_address);
        dlerror();
    }
    if (call->module_address == own.module_address)
        return program.has_called = true;
    if (!own.refusal.reason && !program.has_called) {
        give_way("the program uses another copy of CUPTI itself");
        OWN_CALL(cupti.Finalize());
    }
    return false;
}

static int intercept(const struct cupti_call *call)
{
    bool is_ours_at_a = own.subscriber && (void *)call->a == own.subscriber,
         is_ours_at_b = own.subscriber && (void *)call->b == own.subscriber;
    switch (call->action) {
    case ACTION_SUBSCRIBE:
        return subscribe(call);
    case ACTION_UNSUBSCRIBE:
        return is_ours_at_a ? unsubscribe(call) : forward(call);
    case ACTION_ENABLE_CALLBACK:
    case ACTION_ENABLE_DOMAIN:
    case ACTION_ENABLE_DOMAINS:
        return is_ours_at_b ? enable_callbacks(call) : forward(call);
    case ACTION_ASK_CALLBACK:
        return is_ours_at_b ? ask_callback(call) : forward(call);
    case ACTION_FINALIZE:
        return finalize(call);
    default:
        return activities_intercept(call);
    }
}

EXPORTED cupti_interceptor kymo_cupti_intercept;
long kymo_cupti_intercept(const struct cupti_call *call)
{
    if (own_calls)
        return forward(call);
    if (call->action == ACTION_FLUSH) {
        int status = forward(call);
        if (call->module_address == own.module_address)
            settle_if_free();
        return status;
    }
    pthread_mutex_lock(&lock);
    bool is_shared = concerns_bound_copy(call);
    int status = is_shared ? intercept(call) : 0;
    pthread_mutex_unlock(&lock);
    return is_shared ? status : forward(call);
}
