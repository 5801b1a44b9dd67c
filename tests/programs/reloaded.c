// With NAME, a library that has a region of that name. Without, a program that loads each of its
// arguments in turn, which puts them all at the same address.
#include <dlfcn.h>
#include <kymo/user.h>

#ifdef NAME
void work(void)
{
    static char changing[] = NAME " 0";
    for (int i = 0; i < 100; i++) {
        changing[sizeof changing - 2] = (char)('0' + i % 2);
        kymo_region_begin(NAME);
        kymo_region_begin(changing);
        kymo_region_end(changing);
        kymo_region_end(NAME);
    }
}
#else
int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        ((void (*)(void))dlsym(library, "work"))();
        dlclose(library);
    }
    return 0;
}
#endif
