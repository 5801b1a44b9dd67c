// Enciphers some text into secret.txt. Unless --fixed is given, each byte is a system call.
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_BYTES = 1000000, LETTERS = 26 };

static char text[TEXT_BYTES];

static __attribute__((noinline)) bool save(int fd, size_t piece)
{
    for (size_t at = 0; at < TEXT_BYTES; at += piece)
        if (write(fd, text + at, piece) != (ssize_t)piece)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    bool is_fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
    for (size_t at = 0; at < TEXT_BYTES; at++)
        text[at] = (char)('a' + (at + LETTERS / 2) % LETTERS);
    int fd = open("secret.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (fd >= 0 && save(fd, is_fixed ? TEXT_BYTES : 1) && close(fd) == 0)
        return 0;
    perror("secret.txt");
    return 1;
}
