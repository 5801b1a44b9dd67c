#include "agent/notifiers.h"

extern __attribute__((visibility("hidden"))) struct notifier __start_notifiers[],
    __stop_notifiers[];

const struct notifier *notifier_chains[NOTIFICATION_COUNT];

void notifiers_select(void)
{
    for (size_t event = 0; event < NOTIFICATION_COUNT; event++)
        STORE(notifier_chains[event], NULL);
    for (struct notifier *notifier = __start_notifiers; notifier < __stop_notifiers; notifier++) {
        if (notifier->wanted && !*notifier->wanted)
            continue;
        notifier->next = notifier_chains[notifier->event];
        STORE(notifier_chains[notifier->event], notifier);
    }
}

void notify_slice_boundary_slowly(struct thread *thread)
{
    NOTIFY(slice_boundary, thread);
}
