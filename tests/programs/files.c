// Does I/O in the current folder, in the way that its argument names.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static char block[1 << 16];

static int create(const char *path, size_t bytes)
{
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    CHECK(fd >= 0 && (!bytes || write(fd, block, bytes) == (ssize_t)bytes));
    return fd;
}

static void every_kind(void)
{
    struct iovec halves[] = {{block, 10}, {block, 20}};
    struct stat status;
    int fd = create("data", 1000), copy = creat("copy", 0644);
    CHECK(pwrite(fd, block, 100, 2000) == 100 && writev(fd, halves, 2) == 30);
    CHECK(pwritev(fd, halves, 2, 5) == 30 && lseek(fd, 7, SEEK_SET) == 7);
    CHECK(read(fd, block, 3) == 3 && readv(fd, halves, 2) == 30);
    CHECK(pread(fd, block, 500, 2000) == 100 && preadv(fd, halves, 2, 1) == 30);
    CHECK(sendfile(copy, fd, &(off_t){11}, 50) == 50);
    CHECK(copy_file_range(fd, NULL, copy, NULL, 60, 0) == 60);
    CHECK(fsync(fd) == 0 && fdatasync(fd) == 0 && ftruncate(fd, 4096) == 0);
    CHECK(fstat(fd, &status) == 0 && stat("data", &status) == 0 && lstat("./data", &status) == 0);
    CHECK(munmap(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0), 4096) == 0);
    CHECK(getxattr("data", "user.none", block, 8) == -1);
    CHECK(close(fd) == 0 && close(copy) == 0);

    CHECK(mkdir("folder", 0755) == 0);
    DIR *folder = opendir("folder");
    CHECK(folder && readdir(folder) && close(openat(dirfd(folder), "../data", O_RDONLY)) == 0);
    CHECK(closedir(folder) == 0 && rmdir("folder") == 0);
    CHECK(rename("copy", "moved") == 0 && unlink("moved") == 0);
    errno = 0;
    CHECK(open("absent", O_RDONLY) == -1 && errno == ENOENT);
    CHECK(syscall(SYS_getpid) > 0 && access((const char *)8, F_OK) == -1 && errno == EFAULT);

    FILE *stream = fopen("buffered", "w+");
    CHECK(stream && fwrite(block, 1, 10000, stream) == 10000 && fseek(stream, 0, SEEK_SET) == 0);
    CHECK(fread(block, 1, 20000, stream) == 10000 && fclose(stream) == 0);
}

static void descriptors(void)
{
    int fd = create("first", 1), other = create("second", 2);
    CHECK(write(dup(fd), block, 10) == 10);
    CHECK(dup2(other, fd) == fd && write(fd, block, 20) == 20);
    CHECK(symlink("first", "link") == 0 && symlink(".", "here") == 0);
    CHECK(write(open("link", O_WRONLY | O_APPEND), block, 4) == 4);
    CHECK(write(open("here/first", O_WRONLY | O_APPEND), block, 4) == 4);
    CHECK(mkdir("below", 0755) == 0 && chdir("below") == 0);
    CHECK(close(other) == 0 && create("first", 3) == other);
    if (!fork()) {
        CHECK(write(fd, block, 200) == 200 && dup2(other, STDOUT_FILENO) == STDOUT_FILENO);
        execl("/bin/echo", "echo", "-n", "four", NULL);
    }
    CHECK(wait(NULL) > 0 && write(fd, block, 2000) == 2000 && read(STDIN_FILENO, block, 5) == 5);
}

__attribute__((noinline)) static void scatter(int fd)
{
    for (int i = 0; i < 64; i++)
        CHECK(pread(fd, block, 1024, i * 37 % 64 * 1024L) == 1024);
}

static void patterns(void)
{
    close(create("reread", sizeof block));
    for (int i = 0; i < 5; i++) {
        int fd = open("reread", O_RDONLY);
        while (read(fd, block, 8192) > 0) {
        }
        close(fd);
    }
    scatter(create("scattered", sizeof block));
}

static void bytes(void)
{
    int fd = create("bytes", 0);
    for (int i = 0; i < 400000; i++)
        CHECK(write(fd, block, 1) == 1);
}

static void killed(void)
{
    create("last", 123);
    raise(SIGKILL);
}

static void raw(void)
{
    int fd = create("raw", 0);
    for (int i = 0; i < 128; i++)
        CHECK(syscall(SYS_write, fd, block, sizeof block) == sizeof block);
}

static void million(void)
{
    for (int i = 0; i < 1000000; i++) {
        snprintf(block, sizeof block, "absent/%d/%d", i % 10, i);
        CHECK(access(block, F_OK) < 0);
    }
}

static void copies(void)
{
    int from = open("input", O_RDONLY), to = open("a \"b\\\n\xff", O_WRONLY | O_CREAT, 0644);
    for (ssize_t size; (size = read(from, block, 256)) > 0;)
        CHECK(write(to, block, (size_t)size) == size);
    close(from);
    close(to);
    munmap(mmap(NULL, 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0, 0), 40);
}

int main(int count, char **arguments)
{
#define WAY(name)   \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {WAY(every_kind), WAY(descriptors), WAY(patterns), WAY(bytes),
                WAY(killed),     WAY(raw),         WAY(million),  WAY(copies)};
    for (size_t i = 0; count > 1 && i < sizeof ways / sizeof *ways; i++)
        if (strcmp(arguments[1], ways[i].name) == 0)
            ways[i].run();
    return 0;
}
