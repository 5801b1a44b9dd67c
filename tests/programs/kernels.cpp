#include <Kokkos_Core.hpp>
#include <cstdio>
#include <cstdlib>

int main(int count, char **words)
{
    Kokkos::initialize(count, words);
    {
        Kokkos::View<double *> a("a", 1000), b("b", 1000);
        uint32_t section;
        double sum = 0;
        Kokkos::Profiling::createProfileSection("phase", &section);
        Kokkos::Profiling::pushRegion("solve");
        Kokkos::Profiling::startSection(section);
        for (int round = 0; round < 3; round++)
            Kokkos::parallel_for("fill", 1000, [=](int i) { a(i) = i; });
        Kokkos::Profiling::popRegion();
        Kokkos::parallel_reduce(
            "add", 1000, [=](int i, double &part) { part += a(i); }, sum);
        Kokkos::Profiling::stopSection(section);
        Kokkos::parallel_scan("prefix", 1000, [=](int i, double &part, bool) { part += a(i); });
        Kokkos::deep_copy(b, a);
        uint64_t fence;
        Kokkos::Tools::beginFence("wait", 0, &fence);
        Kokkos::Tools::endFence(fence);
        Kokkos::Profiling::markEvent("done");
        std::printf("%.0f\n", sum);
        std::fflush(stdout);
    }
    Kokkos::finalize(); // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): views count references
    return std::getenv("KOKKOS_PROFILE_LIBRARY") && count < 2;
}
