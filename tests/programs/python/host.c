// Runs a script in an interpreter that is linked in, or in the library that the first argument
// names.
#include <dlfcn.h>
#include <stdio.h>

int Py_BytesMain(int count, char **arguments);

static volatile int status;

__attribute__((noinline)) static void host_runs_script(int count, char **arguments)
{
#ifdef LINKED
    status = Py_BytesMain(count, arguments);
#else
    void *library = dlopen(arguments[0], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;
    status = run ? run(count, arguments) : puts(dlerror());
#endif
}

int main(int count, char **arguments)
{
    host_runs_script(count - 1, arguments + 1);
    return status;
}
