#include "base/map.h"
#include "binary/symbols/names.h"
#include "capture/catalog.h"
#include "capture/event.h"
#include "unit.h"

TEST(events_come_back_as_they_were)
{
    const struct event events[] = {
        {EVENT_ENTER, 70000, .ns = 5, .sp = 0x7ffc00001000},
        {EVENT_TAIL_EXIT, 3, .detail = 9, .ns = 5, .sp = 16},
        {EVENT_SAMPLE, 4, .detail = 1, .ns = UINT64_C(1) << 50, .sp = 16, .value = UINT64_MAX},
    };
    struct event_encoder encoder = {0};
    SCOPED_BUFFER(coded);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        event_encode(&encoder, &events[i]);
    event_encoder_take(&encoder, &coded);
    struct event_decoder decoder;
    event_decoder_begin(&decoder, buffer_bytes(&coded), 0, encoder.first_ns);
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        assert_true(event_decode(&decoder));
        assert_memory_equal(&decoder.event, &events[i], sizeof decoder.event);
    }
    assert_false(event_decode(&decoder));
    buffer_free(&encoder.shapes);
    buffer_free(&encoder.numbers);
}

TEST(a_catalog_skips_unknown_kinds_and_clears_dangling_references)
{
    SCOPED(catalog_free) struct catalog written, read;
    catalog_init(&written);
    catalog_init(&read);
    function_add(&written, (struct function_item){catalog_string(&written, "main"), .module = 77});
    SCOPED_BUFFER(coded);
    assert_true(catalog_encode(&written, &coded, MIB));
    buffer_varint(&coded, 99);
    buffer_sized(&coded, "future", 6);
    assert_true(catalog_decode(&read, buffer_bytes(&coded)));
    catalog_settle(&read);
    assert_string_equal(catalog_text(&read, function_at(&read, 1)->name), "main");
    assert_int_equal(function_at(&read, 1)->module, 0);
}

TEST(only_references_are_cleared_in_an_item_of_nonsense)
{
    SCOPED(catalog_free) struct catalog catalog;
    catalog_init(&catalog);
    struct track_item track;
    struct tally_item tally;
    memset(&track, 0xff, sizeof track);
    memset(&tally, 0xff, sizeof tally);
    track.parent = 1; // itself
    track_add(&catalog, track);
    tally.track = 1;
    tally_add(&catalog, tally);
    catalog_settle(&catalog);
    track.parent = track.name = track.command = track.api = track.cpus = track.device_id = 0;
    tally.function = tally.name = tally.subject = tally.stack = 0;
    assert_memory_equal(track_at(&catalog, 1), &track, sizeof track);
    assert_memory_equal(tally_at(&catalog, 1), &tally, sizeof tally);
}

TEST(a_map_keeps_the_rest_when_keys_are_removed)
{
    SCOPED(map_free) struct map map = {0};
    for (uint64_t key = 0; key < 5000; key++)
        map_put(&map, key, key + 1);
    for (uint64_t key = 0; key < 5000; key += 3)
        map_remove(&map, key);
    for (uint64_t key = 0; key < 5000; key++)
        assert_int_equal(map_get(&map, key), key % 3 ? key + 1 : 0);
}

TEST(names_are_those_of_the_source)
{
    const char *const pairs[][2] = {
        {"_ZN2ns1fEi.isra.0.cold", "ns::f(int)"},  {"solve.constprop.3", "solve"},
        {"__physics_MOD_relax", "physics::relax"}, {"read@@GLIBC_2.2.5", "read"},
        {"main._omp_fn.0", "main._omp_fn.0"},      {"_Znonsense", "_Znonsense"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        SCOPED_MEMORY char *name = name_readable(pairs[i][0]);
        assert_string_equal(name, pairs[i][1]);
    }
}

TEST(a_long_symbol_is_demangled)
{
    enum { ARGUMENTS = 400 };
    SCOPED_BUFFER(symbol);
    buffer_print(&symbol, "_Z4gemmI");
    for (int i = 0; i < ARGUMENTS; i++)
        buffer_print(&symbol, "4Tile");
    buffer_print(&symbol, "Evv");
    SCOPED_MEMORY char *name = name_readable(buffer_text(&symbol));
    assert_memory_equal(name, "gemm<Tile, Tile, ", strlen("gemm<Tile, Tile, "));
}

RUN_TESTS(CASE(a_long_symbol_is_demangled), CASE(events_come_back_as_they_were),
          CASE(a_catalog_skips_unknown_kinds_and_clears_dangling_references),
          CASE(only_references_are_cleared_in_an_item_of_nonsense),
          CASE(a_map_keeps_the_rest_when_keys_are_removed), CASE(names_are_those_of_the_source))
