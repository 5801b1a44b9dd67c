// The classes of PyTorch 2 around an NCCL process group, with the declarations of its headers and
// no GPU. -DPART=1 is libc10, 2 is libtorch_cpu, 3 is libtorch_cuda, and 4 a job of two ranks.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <vector>

namespace c10
{
struct TensorImpl {
    int64_t elements; // NOLINT(misc-non-private-member-variables-in-classes)
    bool has_storage() const;
    int64_t numel_custom() const;
};
} // namespace c10

namespace at
{
struct Tensor {
    c10::TensorImpl *impl;
};
enum class RecordScope : uint8_t {};
int getStepCallbacksUnlessEmpty(RecordScope scope);
} // namespace at

namespace c10d
{
struct AllreduceOptions {
};
struct Backend {
    Backend(int rank, int size);
    int rank, size; // NOLINT(misc-non-private-member-variables-in-classes)
};
struct Work {
    virtual ~Work();
    virtual bool wait(std::chrono::milliseconds timeout) = 0;
};
struct ProcessGroupNCCL : Backend {
    using Backend::Backend;
    struct WorkNCCL : Work {
        bool wait(std::chrono::milliseconds timeout) override;
    };
    std::unique_ptr<Work> allreduce(std::vector<at::Tensor> &tensors, const AllreduceOptions &);
};
} // namespace c10d

#if PART == 1
bool c10::TensorImpl::has_storage() const
{
    return true;
}

int64_t c10::TensorImpl::numel_custom() const
{
    return elements;
}
#elif PART == 2
int at::getStepCallbacksUnlessEmpty(RecordScope)
{
    return 0;
}

extern "C" uint64_t aoti_torch_abi_version()
{
    return strtoull(getenv("MAJOR_VERSION"), nullptr, 10) << 56;
}

extern "C" int32_t aoti_torch_get_dtype(at::Tensor *, int32_t *type)
{
    *type = 15; // bfloat16
    return 0;
}

c10d::Backend::Backend(int rank, int size) : rank(rank), size(size)
{
}

c10d::Work::~Work()
{
    fflush(stdout);
}
#elif PART == 3
bool c10d::ProcessGroupNCCL::WorkNCCL::wait(std::chrono::milliseconds timeout)
{
    if (timeout.count())
        throw std::runtime_error("timed out");
    return true;
}

std::unique_ptr<c10d::Work> c10d::ProcessGroupNCCL::allreduce(std::vector<at::Tensor> &tensors,
                                                              const AllreduceOptions &)
{
    if (tensors.empty())
        throw std::invalid_argument("no tensor");
    return std::make_unique<WorkNCCL>();
}
#else
int main()
{
    pid_t child = fork();
    c10d::ProcessGroupNCCL group(child == 0, 2);
    c10::TensorImpl body = {500};
    std::vector<at::Tensor> tensors = {{&body}}, none;
    try {
        group.allreduce(child ? none : tensors, {})->wait(std::chrono::milliseconds(1));
    } catch (const std::exception &error) {
        puts(error.what());
    }
    for (int i = child == 0; i < 3; i++)
        group.allreduce(tensors, {})->wait({});
    wait(nullptr);
}
#endif
