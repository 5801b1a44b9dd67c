// Uses all of the user API. With an argument, it tries stopping and starting instead.
#include <kymo/user.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static void *steps(void *unused)
{
    for (int i = 0; i < 10; i++) {
        char name[8];
        snprintf(name, sizeof name, "step");
        kymo_region_begin(name);
        kymo_region_end(NULL);
    }
    return unused;
}

static void *receive(void *unused)
{
    kymo_link_to(7);
    return steps(unused);
}

APART static void recorded(void)
{
    BURN_MS(100);
}

APART static void hidden(void)
{
    BURN_MS(100);
    kymo_instant("hidden instant");
}

static int stop_and_start(void)
{
    hidden();
    kymo_start();
    recorded();
    kymo_thread_stop();
    hidden();
    kymo_thread_start();
    recorded();
    kymo_stop();
    hidden();
    return 0;
}

int main(int count, char **words)
{
    (void)words;
    if (count > 1)
        return stop_and_start();
    const struct kymo_annotation details[] = {kymo_int("offset", -3), kymo_double("ratio", 0.5),
                                              kymo_string("file", "a \"b\""), kymo_bool("last", 1)};
    kymo_region_begin_with("outer", details, 4);
    for (int i = 1; i <= 3; i++) {
        kymo_region_begin("nap");
        sleep_ms(20L * i);
        kymo_region_end("nap");
        kymo_counter("queue", 10.0 * i);
        kymo_progress("item");
    }
    kymo_instant("halfway");
    kymo_link_from(7);
    kymo_region_end("outer");

    kymo_region_begin("first");
    kymo_region_begin("second \xff,\n");
    kymo_region_end("first");
    kymo_region_end("second \xff,\n");

    pthread_t thread;
    pthread_create(&thread, NULL, receive, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        _exit(steps(NULL) != NULL);
    wait(NULL);
    steps(NULL);
    printf("%d\n", kymo_present());
    return 0;
}
