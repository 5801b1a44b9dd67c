// Uses Omnitrace's user API, and prints what the calls give.
#include <omnitrace/causal.h>
#include <omnitrace/user.h>
#include <pthread.h>
#include <stdio.h>

#include "work.h"

static omnitrace_user_callbacks_t earlier = OMNITRACE_USER_CALLBACKS_INIT;

APART static void leaf(void)
{
    BURN_MS(1);
}

APART static void *in_thread(void *unused)
{
    leaf();
    return unused;
}

APART static void stops_and_leaves(void)
{
    omnitrace_user_stop_thread_trace();
    leaf();
}

static int push_with_size(const char *name)
{
    int32_t size = -7;
    omnitrace_annotation_t annotations[] = {{"size", OMNITRACE_INT32, &size},
                                            {"kind", OMNITRACE_STRING, "dense"},
                                            {"absent", OMNITRACE_STRING, NULL}};
    return earlier.push_annotated_region ? earlier.push_annotated_region(name, annotations, 3) : 1;
}

int main(void)
{
    omnitrace_user_callbacks_t own = OMNITRACE_USER_CALLBACKS_INIT;
    leaf();
    printf("%d", omnitrace_user_start_trace());
    own.push_region = push_with_size;
    printf(" %d", omnitrace_user_configure(OMNITRACE_USER_UNION_CONFIG, own, &earlier));
    printf(" %d", omnitrace_user_configure((omnitrace_user_configure_mode_t)9, own, NULL));
    printf(" %d\n", omnitrace_user_push_region("phase"));
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    stops_and_leaves();
    leaf();
    OMNITRACE_CAUSAL_PROGRESS_NAMED("done")
    omnitrace_user_stop_trace();
    leaf();
    omnitrace_user_pop_region("phase");
    return 0;
}
