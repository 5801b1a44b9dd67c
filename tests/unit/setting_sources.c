#include "settings/sources.h"
#include "unit.h"

TEST(defaults_fill_in_only_what_is_not_set)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    assert_null(settings_load_text(&settings, "locks = all\nfunction-exclude = own", "file"));
    // A value counts as set even if it equals the default.
    SETTINGS_SET(&settings, sampling_freq, 250);
    assert_null(settings_load_defaults(&settings,
                                       "locks = off\nsampling-freq = 1\nio = false\n"
                                       "function-exclude = other\n"
                                       "module-exclude = one\nmodule-exclude = two",
                                       "defaults"));
    assert_int_equal(settings.locks, LOCKS_ALL);
    assert_int_equal(settings.sampling_freq, 250);
    assert_false(settings.io);
    assert_int_equal(settings.function_exclude.count, 1);
    assert_string_equal(settings.function_exclude.items[0], "own");
    assert_int_equal(settings.module_exclude.count, 2);
}

TEST(a_list_that_is_set_after_the_environment_replaces_its_list)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    clearenv();
    setenv("KYMO_FUNCTION_EXCLUDE", "variable", true);
    setenv("KYMO_STACK_DEPTH", "7", true);
    assert_null(settings_load_environment(&settings, "stack-depth = 5\nheap = true", "", NULL));
    SETTINGS_SET_TEXT(&settings, function_exclude, "first");
    SETTINGS_SET_TEXT(&settings, function_exclude, "second");
    SCOPED_BUFFER(text);
    settings_write(&settings, false, &text);
    assert_string_equal(buffer_text(&text),
                        "stack-depth = 7\nheap = true\n"
                        "function-exclude = first\nfunction-exclude = second\n");
}

RUN_TESTS(CASE(defaults_fill_in_only_what_is_not_set),
          CASE(a_list_that_is_set_after_the_environment_replaces_its_list))
