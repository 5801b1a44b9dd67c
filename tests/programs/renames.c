// Writes 1 byte to each file under its first name, and 10 under its second.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void check(int is_fine)
{
    if (!is_fine) {
        perror("renames");
        exit(1);
    }
}

static int begin(const char *path, int flags)
{
    int fd = open(path, O_WRONLY | flags, 0644);
    check(write(fd, "1", 1) == 1);
    return fd;
}

static void go_on(int fd)
{
    check(write(fd, "0123456789", 10) == 10);
}

int main(void)
{
    int still = begin("still", O_CREAT), fd = begin("draft", O_CREAT), copy = dup(fd);
    check(rename("draft", "final") == 0);
    go_on(copy);

    check(mkdir("before", 0755) == 0);
    fd = begin("before/inner", O_CREAT);
    check(renameat(AT_FDCWD, "before", AT_FDCWD, "after") == 0);
    go_on(fd);

    fd = begin("left", O_CREAT);
    close(open("right", O_WRONLY | O_CREAT, 0644));
    check(renameat2(AT_FDCWD, "left", AT_FDCWD, "right", RENAME_EXCHANGE) == 0);
    go_on(fd);

    int unnamed = begin(".", O_TMPFILE);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", unnamed);
    check(linkat(AT_FDCWD, link, AT_FDCWD, "linked", AT_SYMLINK_FOLLOW) == 0);
    check(rename("final", "last") == 0);
    go_on(unnamed);
    go_on(still);

    // The child is there first, so that its fork does not make kymo look again.
    FILE *mover = popen("read go; mv log log.1", "w"); // NOLINT(cert-env33-c)
    fd = begin("log", O_CREAT);
    check(pclose(mover) == 0);
    go_on(fd);
    return 0;
}
