// Calls the library that it is linked with, or else loads the one that is named, twice.
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int library_sum(int count);

int main(int count, char **words)
{
    if (count == 1)
        return printf("%d\n", library_sum(100)) < 0;
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(words[1], RTLD_NOW);
        if (!library)
            return 1;
        printf("%d\n", ((int (*)(int))dlsym(library, "library_sum"))(50));
        dlclose(library);
    }
    return 0;
}
