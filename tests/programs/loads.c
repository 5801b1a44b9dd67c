// loads WAY LIBRARY [ROOT]: runs chain.c's entry from a library that has no ordinary path.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { NOT_ALLOWED = 77 };

static void copy(const char *from, int to)
{
    int in = open(from, O_RDONLY);
    while (sendfile(to, in, NULL, 1 << 20) > 0) {
    }
    close(in);
}

int main(int count, char **words)
{
    const char *way = words[1], *library = words[2], *root = words[count - 1];
    char path[4096] = "./copy.so";
    int fd = -1;
    if (!strcmp(way, "chroot")) {
        if (chroot(root) && (unshare(CLONE_NEWUSER) || chroot(root)))
            return NOT_ALLOWED;
        snprintf(path, sizeof path, "%s", library);
    } else if (!strcmp(way, "mount")) {
        if ((unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
            mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
            mount(root, words[3], NULL, MS_BIND, NULL))
            return NOT_ALLOWED;
        snprintf(path, sizeof path, "%s", library);
    } else {
        fd = strstr(way, "memfd") ? memfd_create("plugin", 0) : open(path, O_RDWR | O_CREAT, 0700);
        copy(library, fd);
        if (!strcmp(way, "unlinked before"))
            unlink(path);
        if (strcmp(way, "unlinked after") != 0)
            snprintf(path, sizeof path, strstr(way, "dev") ? "/dev/fd/%d" : "/proc/self/fd/%d", fd);
    }
    void *handle = dlopen(path, RTLD_NOW);
    if (!handle)
        return puts(dlerror()), 1;
    close(fd);
    unlink("copy.so");
    if (strstr(way, "waits")) {
        puts("loaded");
        fflush(stdout);
        getchar();
    }
    ((void (*)(void))dlsym(handle, "entry"))();
    return dlclose(handle);
}
