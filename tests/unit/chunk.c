#include "capture/chunk.h"

#include "unit.h"

static struct bytes noise(void)
{
    static uint8_t data[400 * KIB];
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)((state = state * 1664525 + 1013904223) >> 28);
    return (struct bytes){data, sizeof data};
}

TEST(every_split_comes_back_whole_and_smaller)
{
    static const size_t splits[] = {0, KIB, 200 * KIB, 4 * KIB, 400 * KIB};
    static uint8_t back[400 * KIB];
    struct bytes content = noise();
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    SCOPED_BUFFER(packed);
    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        struct chunk chunk = {.kind = CHUNK_EVENTS};
        assert_null(chunk_pack(packer, &chunk, content, splits[i], &packed));
        assert_in_range(chunk.packed_bytes, 1, content.size * 6 / 10); // four bits in each byte
        assert_int_equal(ZSTD_decompress(back, sizeof back, packed.items + CHUNK_HEADER_BYTES,
                                         chunk.packed_bytes),
                         content.size);
        assert_memory_equal(back, content.data, content.size);
    }
    ZSTD_freeCCtx(packer);
}

TEST(a_failure_is_an_error_and_no_chunk)
{
    SCOPED_BUFFER(packed);
    struct error *error = chunk_pack(NULL, &(struct chunk){0}, noise(), 0, &packed);
    assert_non_null(strstr(error->message, "out of memory"));
    assert_int_equal(packed.count, 0);
    error_free(error);
}

RUN_TESTS(CASE(every_split_comes_back_whole_and_smaller), CASE(a_failure_is_an_error_and_no_chunk))
