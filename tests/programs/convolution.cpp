// Spends its time in the kernels that oneDNN generates.
#include <dnnl.hpp>
#include <vector>

#include "work.h"

using dnnl::memory;

APART void convolve()
{
    dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    dnnl::stream stream(engine);
    memory::desc image({1, 64, 56, 56}, memory::data_type::f32, memory::format_tag::any),
        weights({64, 64, 3, 3}, memory::data_type::f32, memory::format_tag::any);
    auto inference = dnnl::prop_kind::forward_inference;
    auto direct = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR < 3
    dnnl::convolution_forward::primitive_desc plan(
        {inference, direct, image, weights, image, {1, 1}, {1, 1}, {1, 1}}, engine);
#else
    dnnl::convolution_forward::primitive_desc plan(engine, inference, direct, image, weights, image,
                                                   {1, 1}, {1, 1}, {1, 1});
#endif
    dnnl::convolution_forward convolution(plan);
    std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, {plan.src_desc(), engine}},
                                                 {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine}},
                                                 {DNNL_ARG_DST, {plan.dst_desc(), engine}}};
    for (long end = thread_cpu_us() + 300000; thread_cpu_us() < end;)
        convolution.execute(stream, arguments);
}

APART void multiply()
{
    const long n = 700;
    std::vector<float> a(n * n, 1), c(n * n);
    for (long end = thread_cpu_us() + 300000; thread_cpu_us() < end;)
        dnnl_sgemm('N', 'N', n, n, n, 1, a.data(), n, a.data(), n, 0, c.data(), n);
}

int main() // NOLINT(bugprone-exception-escape): an error is to end the test
{
    convolve();
    multiply();
}
