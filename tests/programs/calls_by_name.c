// Loads a library, and for each line of its input calls that function of it and prints the result.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words)
{
    void *library = count > 1 ? dlopen(words[1], RTLD_NOW) : NULL;
    char name[64];
    puts("ready");
    fflush(stdout);
    while (library && scanf("%63s", name) == 1) {
        printf("%ld\n", ((long (*)(void))dlsym(library, name))());
        fflush(stdout);
    }
    return !library;
}
