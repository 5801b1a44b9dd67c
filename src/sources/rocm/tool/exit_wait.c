#include "sources/rocm/tool/exit_wait.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "sources/rocm/tool/hip.h"

#define LIMIT_NS NS_PER_S
#define POLL_US 500
// HIP's own thread reports work just after a wait has returned, and not all work is known to be
// due.
#define DELIVERY_US 10000
// A device that takes longer no longer holds up the wait for the next.
#define PATIENCE_NS (20 * NS_PER_MS)
// HSA's clock makes 10^8 or 10^9 of these in a second.
#define HSA_POLL_TICKS 1000000

// The time starts at the first call.
static bool has_time(void)
{
    static uint64_t deadline_ns;
    uint64_t unset = 0, now_ns = host_now_ns();
    COMPARE_SWAP(deadline_ns, unset, now_ns + LIMIT_NS);
    return now_ns < LOAD(deadline_ns);
}

static void note_busy(const char *device)
{
    kymo_source_note("kymo waited a second at exit, and %s was still busy; what it did not report "
                     "in time is missing",
                     device);
}

static void note_some_busy(void)
{
    static bool is_noted;
    if (!EXCHANGE(is_noted, true))
        note_busy("a ROCm device");
}

static struct {
    int (*select)(int), (*synchronize)(void);
    int count, next, idle_count;
    bool is_idle[MAX_DEVICES];
} devices;

// HIP has no wait with a limit, so this runs on a thread that can be left behind.
static void *await_devices(UNUSED void *nothing)
{
    streams_hide_calls(true);
    for (int device; (device = FETCH_ADD(devices.next, 1)) < devices.count;) {
        if (devices.select(device) == 0)
            devices.synchronize();
        STORE(devices.is_idle[device], true);
        FETCH_ADD(devices.idle_count, 1);
    }
    return NULL;
}

// The program's signals must not come to it.
static void start_waiter(void)
{
    sigset_t all, own;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    if (pthread_create(&thread, NULL, await_devices, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

void exit_wait_for_records(void (*flush)(void))
{
    for (;; usleep(POLL_US)) {
        if (flush)
            flush();
        if (!streams_work_due() || !has_time())
            return;
    }
}

void exit_wait_through_hip(void (*flush)(void))
{
    int (*count_devices)(int *) = (int (*)(int *))hip_function("hipGetDeviceCount");
    devices.select = (int (*)(int))hip_function("hipSetDevice");
    devices.synchronize = (int (*)(void))hip_function("hipDeviceSynchronize");
    int count = 0;
    streams_hide_calls(true);
    if (count_devices && devices.select && devices.synchronize && count_devices(&count) == 0)
        devices.count = MIN(count, MAX_DEVICES);
    for (uint64_t started_ns = 0; LOAD(devices.idle_count) < devices.count && has_time();
         usleep(POLL_US)) {
        if (LOAD(devices.next) < devices.count && host_now_ns() > started_ns + PATIENCE_NS) {
            started_ns = host_now_ns();
            start_waiter();
        }
    }
    for (int i = 0; i < devices.count; i++)
        if (!LOAD(devices.is_idle[i]))
            note_busy(hip_device(i) ? hip_device(i)->name : "a ROCm device");
    streams_hide_calls(false);
    usleep(DELIVERY_US);
    exit_wait_for_records(flush);
}

typedef int64_t signal_wait(uint64_t signal, int condition, int64_t value, uint64_t ticks, int how);

struct hsa_table {
    uint32_t version[4];
    struct {
        uint32_t version[4];
        void *others[43];
        signal_wait *waits[2]; // hsa_signal_wait_relaxed and hsa_signal_wait_scacquire
    } * core;
};

static signal_wait *real_waits[2];
static int (*is_finalized)(int *);

// HSA lets any wait return early, so others who get here wait again.
static int64_t wait_within_limit(signal_wait *wait, uint64_t signal, int condition, int64_t value,
                                 uint64_t ticks, int how)
{
    enum { EQUAL, LESS = 2, SLEEPING = 0 };
    int finalized = 0;
    bool awaits_zero = (condition == EQUAL && value == 0) || (condition == LESS && value == 1);
    if (!awaits_zero || ticks <= HSA_POLL_TICKS || is_finalized(&finalized) || !finalized)
        return wait(signal, condition, value, ticks, how);
    for (;;) {
        int64_t left = wait(signal, condition, value, HSA_POLL_TICKS, SLEEPING);
        if (left <= 0)
            return left;
        if (!has_time()) {
            note_some_busy();
            return left;
        }
    }
}

static int64_t wait_relaxed(uint64_t signal, int condition, int64_t value, uint64_t ticks, int how)
{
    return wait_within_limit(real_waits[0], signal, condition, value, ticks, how);
}

static int64_t wait_acquiring(uint64_t signal, int condition, int64_t value, uint64_t ticks,
                              int how)
{
    return wait_within_limit(real_waits[1], signal, condition, value, ticks, how);
}

static signal_wait *const own_waits[] = {wait_relaxed, wait_acquiring};

// A table that comes a second time may hold the SDK's wrappers, which lead to ours.
void exit_wait_lend_to_sdk(void *hsa_table, int (*is_sdk_finalized)(int *))
{
    signal_wait **waits = ((struct hsa_table *)hsa_table)->core->waits;
    is_finalized = is_sdk_finalized;
    for (size_t i = 0; i < COUNT_OF(own_waits); i++) {
        real_waits[i] = real_waits[i] ? real_waits[i] : waits[i];
        waits[i] = waits[i] == real_waits[i] ? own_waits[i] : waits[i];
    }
}

void exit_wait_take_back(void *hsa_table)
{
    signal_wait **waits = ((struct hsa_table *)hsa_table)->core->waits;
    for (size_t i = 0; i < COUNT_OF(own_waits); i++)
        waits[i] = waits[i] == own_waits[i] ? real_waits[i] : waits[i];
}
