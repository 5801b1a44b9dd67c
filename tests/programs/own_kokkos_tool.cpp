// Chooses its Kokkos tool in its own code: the library that is named, or else a callback.
#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int count, char **words)
{
    Kokkos::InitArguments arguments;
    if (count > 1 && *words[1])
        arguments.tool_lib = words[1];
    else if (count == 1)
        Kokkos::Tools::Experimental::set_begin_parallel_for_callback(
            [](const char *name, uint32_t, uint64_t *) { std::printf("tool saw %s\n", name); });
    Kokkos::initialize(arguments);
    Kokkos::parallel_for("fill", 10, [](int) {});
    Kokkos::finalize();
}
