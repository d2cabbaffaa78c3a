#include <stdio.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernels/half.h"
#include "support.h"

static void write_text(const char *name, const char *text) {
    write_file(scratch_path("%s", name), text, strlen(text));
}

static void the_tightest_cgroup_limit_counts(void **state) {
    const char *mount = make_scratch();
    write_text("version2", "0::/pod/job\n");
    write_text("pod/cpu.max", "250000 100000\n");
    write_text("pod/memory.max", "max\n");
    write_text("pod/job/cpu.max", "max 100000\n");
    write_text("pod/job/memory.max", "1073741824\n");
    fl_cgroup_limits limits = fl_cgroup_read(scratch_path("version2"), mount);
    assert_true(limits.cpus == 3 && limits.memory == FL_GIB);

    /* As inside a container, where the group's own folder is mounted at the top. */
    write_text("version1", "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n");
    write_text("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_text("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_text("memory/memory.limit_in_bytes", "4096\n");
    limits = fl_cgroup_read(scratch_path("version1"), mount);
    assert_true(limits.cpus == 1 && limits.memory == 4096);
    assert_true(fl_cgroup_read(scratch_path("absent"), mount).cpus == INT64_MAX);
}

static void buffers_are_reused_within_the_budget(void **state) {
    fl_budget *budget;
    OK(fl_budget_create(3 * FL_MIB, &fl_system_allocator, &budget, &last_error));
    fl_budget_set_idle_limit(budget, 3 * FL_MIB);
    fl_buffer *first, *second;
    OK(fl_buffer_create(budget, 2 * FL_MIB, &first, &last_error));
    FAILS(fl_buffer_create(budget, 2 * FL_MIB, &second, &last_error), FL_ERROR_MEMORY,
          "memory_limit is 3.0 MiB");
    first->data[0] = 42;
    fl_buffer_release(first);
    OK(fl_buffer_create(budget, 2 * FL_MIB - 100, &first, &last_error));
    assert_int_equal(first->data[0], 42);

    fl_buffer_hand_over(first);
    assert_int_equal(fl_budget_used(budget), 0);
    OK(fl_buffer_create(budget, 2 * FL_MIB, &second, &last_error));
    fl_buffer_release(second);
    OK(fl_budget_charge(budget, 3 * FL_MIB, &last_error)); /* the idle one makes way */
    fl_budget_release(budget);
    fl_buffer_release(first);
}

static void a_stale_buffer_is_traded_in_unless_it_is_far_larger(void **state) {
    fl_budget *budget;
    OK(fl_budget_create(FL_GIB, &fl_system_allocator, &budget, &last_error));
    fl_budget_set_idle_limit(budget, FL_GIB);
    fl_buffer *buffer;
    for (int64_t mib = 64; mib >= 1; mib /= 64) {
        OK(fl_buffer_create(budget, mib * FL_MIB, &buffer, &last_error));
        fl_buffer_release(buffer);
    }
    usleep(1100000);
    OK(fl_buffer_create(budget, 2 * FL_MIB, &buffer, &last_error));
    assert_int_equal(fl_budget_used(budget) / FL_MIB, 64 + 2);
    fl_buffer_release(buffer);
    fl_budget_release(budget);
}

static void sizes_are_read_as_people_write_them(void **state) {
    static const struct {
        const char *text;
        int64_t bytes;
    } sizes[] = {{"4096", 4096},
                 {"512MB", 512000000},
                 {"1.5 GiB", 3 * FL_GIB / 2},
                 {"2g", 2000000000},
                 {"8Ki", 8192}};
    int64_t bytes;
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        OK(fl_parse_size(sizes[i].text, &bytes, &last_error));
        assert_int_equal(bytes, sizes[i].bytes);
    }
    static const char *const nonsense[] = {"", "MB", "-1", "1.2.3", "1,5GB", "2 GBs", "99999999TB"};
    for (size_t i = 0; i < FL_COUNT(nonsense); i++)
        FAILS(fl_parse_size(nonsense[i], &bytes, &last_error), FL_ERROR_ARGUMENT, "not a size");
}

static void names_are_made_safe_to_show(void **state) {
    char *text =
        fl_printable("caf\xc3\xa9 \x1b[2J \xe9 \xc2\x9b \xed\xa0\x80 \xf0\x9f\x90\xb1\xf0");
    assert_string_equal(
        text, "caf\xc3\xa9 \\x1b[2J \\xe9 \\xc2\\x9b \\xed\\xa0\\x80 \xf0\x9f\x90\xb1\\xf0");
    fl_free(text);
}

static void a_list_finds_the_first_of_equal_strings_at_any_length(void **state) {
    fl_strings list = {0};
    char name[16];
    for (int count = 0; count < 300; count++) {
        snprintf(name, sizeof name, "%d", count % 200);
        OK(fl_strings_add(&list, name, &last_error));
        for (int i = 0; i < 210; i++) {
            snprintf(name, sizeof name, "%d", i);
            assert_int_equal(fl_strings_find(&list, name), i <= count && i < 200 ? i : -1);
        }
    }
    assert_int_equal(fl_strings_find_part(&list, "1234", 2), 12);
    assert_int_equal(fl_strings_find_part(&list, "1234", 0), -1);
    fl_strings_sort_unique(&list);
    fl_names sorted = fl_strings_view(&list);
    assert_int_equal(sorted.count, 200);
    for (size_t i = 0; i < sorted.count; i++)
        assert_int_equal(fl_strings_find(&list, sorted.items[i]), i);
    fl_strings_free(&list);
}

static void halves_survive_a_round_trip(void **state) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float half = fl_float_from_float16((uint16_t)bits),
              brain = fl_float_from_bfloat16((uint16_t)bits);
        assert_true(half != half || fl_float16_from_float(half) == bits);
        assert_true(brain != brain || fl_bfloat16_from_float(brain) == bits);
    }
    assert_true(fl_float_from_float16(0x3c00) == 1.0F);
    assert_true(fl_float_from_float16(1) == 0x1p-24F);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_finds_the_first_of_equal_strings_at_any_length),
        cmocka_unit_test(halves_survive_a_round_trip),
        cmocka_unit_test(the_tightest_cgroup_limit_counts),
        cmocka_unit_test(buffers_are_reused_within_the_budget),
        cmocka_unit_test(a_stale_buffer_is_traded_in_unless_it_is_far_larger),
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(names_are_made_safe_to_show),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
