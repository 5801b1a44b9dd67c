// Programs that never do the same thing twice: growing KIND COUNT. Most end with one heavy thing
// whose name has "late" in it. It prints its peak memory, which includes what kymo has put in.
//
// growing under MEGABYTES COMMAND... runs a command with that limit on its data, and prints the
// peak memory of the largest of its processes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kymo/user.h"
#include "work.h"

#define LATE_WRITES 2000

static char text[4000];
#define TEXT(...) (snprintf(text, sizeof text, __VA_ARGS__), text)

static void write_late_file(void)
{
    static char block[4096];
    int fd = open("late.dat", O_WRONLY | O_CREAT, 0666);
    for (int i = 0; i < LATE_WRITES; i++)
        if (write(fd, block, sizeof block) < 0)
            exit(1);
    close(fd);
    unlink("late.dat");
}

static void stats(long count)
{
    for (long i = 0; i < count; i++)
        stat(TEXT("/missing/set/class%02ld/sample%09ld.jpg", i % 10, i), &(struct stat){0});
    write_late_file();
}

static void folders(long count)
{
    for (long i = 0; i < count; i++)
        stat(TEXT("/missing/set/%09ld/a/b", i), &(struct stat){0});
    write_late_file();
}

static void reads(long count)
{
    mkdir("set", 0777);
    for (long i = 0; i < count; i++) {
        char data[100] = {0};
        int fd = open(TEXT("set/sample%09ld", i), O_RDWR | O_CREAT, 0666);
        if (write(fd, data, sizeof data) < 0 || pread(fd, data, sizeof data, 0) < 0)
            exit(1);
        close(fd);
        unlink(text);
    }
    write_late_file();
}

static unsigned long state = 1;
static void (*at_bottom)(void);
static long calls[4];
static int half_depth = 30;

static inline __attribute__((always_inline)) unsigned choose(void)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 62;
}

static void north(int depth), south(int depth), east(int depth), west(int depth);
static void (*const ways[])(int) = {north, south, east, west};

#define WAY(name, index)               \
    static APART void name(int depth)  \
    {                                  \
        calls[index]++;                \
        if (depth)                     \
            ways[choose()](depth - 1); \
        else                           \
            at_bottom();               \
    }
WAY(north, 0)
WAY(south, 1)
WAY(east, 2)
WAY(west, 3)

// Every stack goes through this, in its middle.
static APART void gate(void);
static void (*beyond_gate)(void);

static APART void gate(void)
{
    at_bottom = beyond_gate;
    ways[choose()](half_depth);
}

static APART void late_leaf(void)
{
    BURN_MS(300);
    sleep_ms(300);
}

static APART void late_phase(void)
{
    late_leaf();
}

static APART void recurse(long count, void (*bottom)(void))
{
    beyond_gate = bottom;
    for (long i = 0; i < count; i++) {
        at_bottom = gate;
        ways[choose()](half_depth);
    }
    printf("north %ld\nsouth %ld\neast %ld\nwest %ld\n", calls[0], calls[1], calls[2], calls[3]);
}

static APART void spin(void)
{
    for (volatile int i = 0; i < 50000; i = i + 1) {
    }
}

static APART void nothing(void)
{
    __asm__ volatile("");
}

static APART void allocate(void)
{
    void *volatile memory = malloc(1 << 20);
    free(memory);
}

static APART void burn(void)
{
    BURN_MS(10);
}

static void deep_stacks(long count)
{
    half_depth = 2000;
    recurse(count, burn);
    late_phase();
}

static void stacks(long count)
{
    recurse(count, spin);
    late_phase();
}

static void call_paths(long count)
{
    recurse(count, nothing);
    late_phase();
}

static void heap_sites(long count)
{
    recurse(count, allocate);
}

static void regions(long count)
{
    for (long i = 0; i < count; i++) {
        kymo_region_begin(TEXT("request %ld", i));
        kymo_region_end(i % 2 ? text : NULL);
    }
    kymo_region_begin(TEXT("late %s", "region"));
    stat("/", &(struct stat){0});
    sleep_ms(300);
    kymo_region_end(text);
}

static void marks(long count)
{
    for (long i = 0; i < count; i++) {
        kymo_instant(TEXT("mark %ld", i));
        kymo_counter(TEXT("counter %ld", i), 1);
    }
    for (int i = 0; i < LATE_WRITES; i++)
        kymo_instant("late mark");
}

static void texts(long count)
{
    for (long i = 0; i < count; i++) {
        struct kymo_annotation annotation = kymo_string("url", TEXT("/item/%ld", i));
        kymo_region_begin_with("request", &annotation, 1);
        kymo_region_end("request");
    }
}

// Their pages are given back, but their addresses never come again.
static void semaphores(long count)
{
    enum { PER_MAPPING = 1 << 16 };
    size_t bytes = PER_MAPPING * sizeof(sem_t);
    sem_t *all = NULL;
    for (long i = 0; i < count; i++) {
        if (i % PER_MAPPING == 0) {
            if (all)
                madvise(all, bytes, MADV_DONTNEED);
            all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        }
        sem_init(&all[i % PER_MAPPING], 0, 0);
        sem_timedwait(&all[i % PER_MAPPING], &(struct timespec){0});
    }
}

static void *name_self(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "job %ld", (long)number);
    pthread_setname_np(pthread_self(), name);
    kymo_region_begin("job");
    kymo_region_end("job");
    return NULL;
}

static void threads(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, name_self, (void *)i) || pthread_join(thread, NULL))
            exit(1);
    }
}

static void processes(long count)
{
    for (long i = 0; i < count; i++) {
        if (!fork()) {
            kymo_region_begin("job");
            stat(TEXT("/missing/job%ld", i), &(struct stat){0});
            kymo_region_end("job");
            stat("/missing/always", &(struct stat){0});
            _exit(0);
        }
        wait(NULL);
    }
}

static void channels(long count)
{
    for (long i = 0; i < count; i++) {
        int ends[2];
        if ((i % 2 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) ||
            write(ends[1], text, 1) < 0 || read(ends[0], text, 1) < 0)
            exit(1);
        close(ends[0]);
        close(ends[1]);
    }
}

static void libraries(long count)
{
    for (long i = 0; i < count; i++)
        dlclose(dlopen("libm.so.6", RTLD_NOW));
}

// As a compiler at run time makes them: copies of the library in GROWING_LIBRARY.
static void new_libraries(long count)
{
    static char content[1 << 20];
    const char *model = getenv("GROWING_LIBRARY");
    ssize_t size = read(open(model ? model : "", O_RDONLY), content, sizeof content);
    for (long i = 0; i < count; i++) {
        int fd = open(TEXT("./made%ld.so", i), O_WRONLY | O_CREAT, 0777);
        if (size < 0 || write(fd, content, (size_t)size) != size)
            exit(1);
        close(fd);
        dlclose(dlopen(text, RTLD_NOW));
        unlink(text);
    }
}

static APART void sleep_unseen(unsigned *word)
{
    // Not through libc, so that only the recorder can see the sleep.
    while (!*(volatile unsigned *)word) {
        long number = SYS_futex;
        register long timeout __asm__("r10") = 0;
        __asm__ volatile("syscall"
                         : "+a"(number)
                         : "D"(word), "S"(FUTEX_WAIT), "d"(0), "r"(timeout)
                         : "rcx", "r11", "memory");
    }
}

// They sleep until the standard input ends, half of them in read(). Then each does a job.
static void sleepers(long count)
{
    unsigned *word = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count; i++) {
        if (fork())
            continue;
        if (i % 2)
            sleep_unseen(word);
        else if (read(STDIN_FILENO, text, 1) < 0)
            _exit(1);
        kymo_region_begin("job");
        kymo_region_end("job");
        _exit(0);
    }
    puts("asleep");
    fflush(stdout);
    if (read(STDIN_FILENO, text, 1) < 0)
        exit(1);
    *word = 1;
    syscall(SYS_futex, word, FUTEX_WAKE, count);
    while (wait(NULL) > 0) {
    }
}

static int run_under(long megabytes, char **command)
{
    if (!fork()) {
        setrlimit(RLIMIT_DATA, &(struct rlimit){megabytes * 1000000, megabytes * 1000000});
        execvp(command[0], command);
        _exit(127);
    }
    int status = 1;
    struct rusage usage = {0};
    wait3(&status, 0, &usage);
    printf("largest_bytes %ld\n", usage.ru_maxrss * 1024);
    return status != 0;
}

int main(int argc, char **argv)
{
    if (argc > 3 && strcmp(argv[1], "under") == 0)
        return run_under(strtol(argv[2], NULL, 10), argv + 3);
#define KIND(function)      \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(long count);
    } kinds[] = {KIND(stats),      KIND(folders),    KIND(reads),         KIND(stacks),
                 KIND(call_paths), KIND(heap_sites), KIND(regions),       KIND(marks),
                 KIND(texts),      KIND(semaphores), KIND(threads),       KIND(processes),
                 KIND(channels),   KIND(libraries),  KIND(new_libraries), KIND(sleepers),
                 KIND(deep_stacks)};
    for (size_t i = 0; argc > 2 && i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            kinds[i].run(strtol(argv[2], NULL, 10));
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(text, sizeof text, status))
        if (strncmp(text, "VmHWM:", 6) == 0)
            printf("peak_bytes %ld\n", 1024 * strtol(text + 6, NULL, 10));
    return 0;
}
