// One thread holds each kind of lock while another waits for it. With "calls", a lock is only
// taken.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "planted.h"

pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, calm = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t spin;
pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
pthread_barrier_t gate;
sem_t tokens;
static _Atomic int stage;
static long sum;

static void reach(int wanted)
{
    while (stage < wanted)
        sleep_ms(1);
}

static APART void hog(void)
{
    pthread_mutex_lock(&ledger);
    stage = 1;
    sleep_ms(300);
    pthread_mutex_unlock(&ledger);
    reach(2);
    pthread_rwlock_rdlock(&table);
    stage = 3;
    sleep_ms(200);
    pthread_rwlock_unlock(&table);
    pthread_spin_lock(&spin);
    stage = 4;
    sleep_ms(150);
    pthread_spin_unlock(&spin);
    reach(5);
    sleep_ms(150);
    pthread_mutex_lock(&calm);
    stage = 6;
    pthread_mutex_unlock(&calm);
    pthread_cond_signal(&ready);
    reach(7);
    sleep_ms(150);
    pthread_barrier_wait(&gate);
    sleep_ms(150);
    sem_post(&tokens);
}

static APART void victim(void)
{
    reach(1);
    TIMED("ledger", pthread_mutex_lock(&ledger));
    sleep_ms(50);
    pthread_mutex_unlock(&ledger);
    stage = 2;
    reach(3);
    TIMED("table", pthread_rwlock_wrlock(&table));
    pthread_rwlock_unlock(&table);
    reach(4);
    TIMED("spin", pthread_spin_lock(&spin));
    pthread_spin_unlock(&spin);
    pthread_mutex_lock(&calm);
    stage = 5;
    TIMED("ready", while (stage < 6) pthread_cond_wait(&ready, &calm));
    pthread_mutex_unlock(&calm);
    stage = 7;
    TIMED("gate", pthread_barrier_wait(&gate));
    TIMED("tokens", sem_wait(&tokens));
}

static void *worker(void *unused)
{
    victim();
    return unused;
}

static void *add(void *unused)
{
    for (int i = 0; i < 200000; i++) {
        pthread_mutex_lock(&ledger);
        sum++;
        pthread_mutex_unlock(&ledger);
    }
    return unused;
}

static int fight(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, add, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return sum != 800000;
}

static int take_alone(void)
{
    pthread_mutex_t checked, nested;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&checked, &kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&nested, &kind);
    int wrong = pthread_mutex_lock(&checked) || pthread_mutex_lock(&checked) != EDEADLK;
    wrong |= pthread_mutex_trylock(&checked) != EBUSY;
    for (int i = 0; i < 2; i++)
        wrong |= pthread_mutex_lock(&nested);
    for (int i = 0; i < 1000; i++) {
        wrong |= pthread_rwlock_rdlock(&table) || pthread_rwlock_unlock(&table);
        wrong |= pthread_spin_lock(&spin) || pthread_spin_unlock(&spin);
        wrong |= sem_post(&tokens) || sem_wait(&tokens);
    }
    return wrong;
}

int main(int count, char **words)
{
    pthread_spin_init(&spin, 0);
    pthread_barrier_init(&gate, NULL, 2);
    sem_init(&tokens, 0, 0);
    if (count > 1 && strcmp(words[1], "calls") == 0)
        return take_alone();
    if (count > 1) {
        int wrong = fight(), status = 0;
        sum = 0;
        if (fork() == 0)
            _exit(fight());
        wait(&status);
        return wrong || status;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    hog();
    return pthread_join(thread, NULL);
}
