#include "capture/epochs/reading.h"

#include "capture/epochs/coded_totals.h"

static struct cursor read_content(const struct capture *capture, uint64_t offset,
                                  enum chunk_kind kind, struct buffer *content)
{
    if (!offset)
        return cursor_over(kind == CHUNK_TOTALS ? capture->draft_totals : capture->draft_edges);
    return long_content_read(capture->fd, capture_offset(capture, offset), capture->readable_end,
                             kind, content)
               ? cursor_over(buffer_bytes(content))
               : (struct cursor){.failed = true};
}

static bool report_damage(const struct capture *capture, uint64_t offset)
{
    SCOPED(map_free) struct map offsets = {0};
    map_put(&offsets, capture_offset(capture, offset), 1);
    capture_report_damage(capture, &offsets);
    return false;
}

bool epoch_read_totals(const struct capture *capture, uint64_t offset, struct totals *totals)
{
    SCOPED_BUFFER(content);
    struct cursor in = read_content(capture, offset, CHUNK_TOTALS, &content);
    totals_decode(totals, &capture->catalog, &in);
    if (!in.failed)
        return true;
    totals_free(totals);
    totals_init(totals);
    return report_damage(capture, offset);
}

bool epoch_read_edges(const struct capture *capture, uint64_t offset, uint64_t end_ns,
                      struct edges *edges)
{
    SCOPED_BUFFER(content);
    struct cursor in = read_content(capture, offset, CHUNK_EDGES, &content);
    edges_decode(edges, &capture->catalog, end_ns, &in);
    if (!in.failed)
        return true;
    edges_free(edges);
    totals_init(&edges->paths);
    return report_damage(capture, offset);
}
