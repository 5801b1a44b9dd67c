// Readers of a table wait while a writer rebuilds it under the lock.
// kind: contended_lock
// names: rebuild_table|refresh|table_lock
// gain: yes
// build: cc -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <pthread.h>

pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static volatile bool is_fixed, is_done;

NAMED void rebuild_table(void)
{
    nap(30);
}
NAMED void answer_query(void)
{
    burn(2);
}

static void *refresh(void *unused)
{
    while (!is_done) {
        if (is_fixed)
            rebuild_table();
        pthread_rwlock_wrlock(&table_lock);
        if (!is_fixed)
            rebuild_table();
        pthread_rwlock_unlock(&table_lock);
        nap(15);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t writer;
    is_fixed = IS_FIXED;
    pthread_create(&writer, NULL, refresh, NULL);
    for (int query = 0; query < 300; query++) {
        pthread_rwlock_rdlock(&table_lock);
        pthread_rwlock_unlock(&table_lock);
        answer_query();
    }
    is_done = true;
    pthread_join(writer, NULL);
}
