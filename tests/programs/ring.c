// Writes 64 blocks and reads them back through io_uring, the last read running past the end.
#include <fcntl.h>
#include <liburing.h>

#define BLOCKS 64
#define BLOCK_BYTES 4096
#define DEPTH 8
#define NO_KERNEL_SUPPORT 77

static char block[2 * BLOCK_BYTES];

static long pass(struct io_uring *ring, int fd, int writes)
{
    long bytes = 0;
    for (unsigned i = 0; i < BLOCKS; i++) {
        struct io_uring_sqe *request = io_uring_get_sqe(ring);
        if (writes) {
            io_uring_prep_write(request, fd, block, BLOCK_BYTES, (__u64)i * BLOCK_BYTES);
        } else {
            io_uring_prep_read(request, 0, block, BLOCK_BYTES << (i + 1 == BLOCKS),
                               (__u64)i * BLOCK_BYTES);
            request->flags |= IOSQE_FIXED_FILE;
        }
        request->user_data = i;
        if (i % DEPTH != DEPTH - 1)
            continue;
        io_uring_submit(ring);
        struct io_uring_cqe *done;
        for (int left = DEPTH; left && io_uring_wait_cqe(ring, &done) == 0; left--) {
            bytes += done->res;
            io_uring_cqe_seen(ring, done);
        }
    }
    return bytes;
}

int main(void)
{
    struct io_uring ring;
    int fd = open("ring", O_RDWR | O_CREAT, 0644);
    if (io_uring_queue_init(DEPTH, &ring, 0) < 0 || io_uring_register_files(&ring, &fd, 1) < 0)
        return NO_KERNEL_SUPPORT;
    long bytes = pass(&ring, fd, 1) + pass(&ring, fd, 0);
    io_uring_queue_exit(&ring);
    return bytes != 2L * BLOCKS * BLOCK_BYTES;
}
