/* Timelines and clips as pure functions, and videos through the C API. The ffmpeg command makes
 * them: frame n is a flat grey of level 2 n. */
#include <stdio.h>
#include <stdlib.h>

#include "support.h"
#include "video/clips.h"
#include "video/video.h"

enum { FRAMES = 100 };

/* Each character is a packet: its place when shown, from 'a'; in upper case if it is a key. A
 * dot is a leading frame of the first key that is lost, and has no PTS. */
static fl_timeline timeline_of(const char *order, int hidden, bool has_times) {
    fl_vector stored = {0};
    uint32_t lost = (1U << strspn(order + strcspn(order, "."), ".")) - 1;
    fl_timeline_write_track(&(fl_video_track){{1, 100}, has_times}, lost, &stored);
    fl_packet last = {0};
    for (int64_t i = 0; order[i]; i++) {
        int64_t place = (order[i] | 0x20) - 'a' - hidden;
        fl_packet packet = {10 * place, 10 * i - 50, 10, 99, order[i] < 'a', place < 0};
        if (order[i] == '.')
            packet = (fl_packet){FL_NO_TIME, FL_NO_TIME, 10, 99};
        fl_timeline_write_packet(&packet, &last, &stored);
    }
    fl_timeline timeline = {0};
    OK(fl_timeline_read(&stored, &timeline, &last_error));
    fl_vector_free(&stored);
    return timeline;
}

static void expect_keys(const char *order, int hidden, bool has_times, const char *keys) {
    fl_timeline timeline = timeline_of(order, hidden, has_times);
    assert_int_equal(timeline.frame_count, strlen(keys));
    for (int64_t frame = 0; keys[frame]; frame++)
        assert_int_equal(fl_timeline_key(&timeline, frame), keys[frame] - '0');
    fl_timeline_free(&timeline);
}

static void each_frame_knows_its_key(void **state) {
    expect_keys("AdbcEgf", 0, true, "0000444");
    expect_keys("AcbFdeg", 0, true, "0000033"); /* an open group */
    expect_keys("AdbcEgf", 2, true, "00444");   /* an edit list */
    expect_keys("abE..f", 0, true, "22");       /* cut anywhere */
    expect_keys("C..dEf", 0, true, "0044");     /* cut at an open group */
    expect_keys("CabdEf", 0, true, "000044");   /* leading frames that need nothing earlier */
    expect_keys("AbcAbc", 0, true, "000000");   /* joined */
    expect_keys("AbcDef", 0, false, "000000");
}

static void clips_fit_and_follow_one_another(void **state) {
    fl_timeline timeline = timeline_of("AbcdefghijKlmnopqrst", 0, true);
    fl_random random = seeded_random();
    for (int round = 0; round < 2000; round++) {
        int64_t every = 1 + fl_random_below(&random, 3);
        fl_clip_rule rule = {1 + fl_random_below(&random, 8), 1 + fl_random_below(&random, 4),
                             every > 1 || round % 2 ? 10.0 / (double)every : 0, FL_CLIPS_ALL};
        int64_t step = rule.frame_step * every, span = (rule.frames - 1) * step + 1;
        int64_t count = fl_clips_count(&rule, &timeline);
        assert_int_equal(count, fl_max(20 - span, 0) / (rule.frames * step) + 1);
        fl_clip last = fl_clip_choose(&rule, &timeline, (uint64_t)count - 1);
        assert_int_equal(fl_clip_frame(&rule, &timeline, last, rule.frames - 1),
                         fl_min((count * rule.frames - 1) * step, 19));
        rule.clips = FL_CLIPS_RANDOM;
        assert_in_range(fl_clip_choose(&rule, &timeline, fl_random_bits(&random)).origin, 0,
                        fl_max(20 - span, 0));
    }
    fl_timeline_free(&timeline);
}

static const char *make_video(const char *name) {
    const char *path = scratch_path("%s", name);
    char command[1000];
    snprintf(command, sizeof command,
             "ffmpeg -v error -nostdin -f lavfi -i \"color=s=48x32,format=yuv420p,"
             "geq=lum=2*N:cb=128:cr=128\" -frames:v %d -color_range pc -c:v libx264 -g 30 -qp 1 "
             "-x264-params b-adapt=0:scenecut=0 '%s'",
             FRAMES, path);
    assert_int_equal(system(command), 0); // NOLINT(cert-env33-c,bugprone-command-processor)
    return path;
}

static fl_status open_clips(const char *path, fl_clips clips, fl_dataset **out) {
    fl_video_options options = FL_VIDEO_OPTIONS;
    options.frames = 3;
    options.frame_step = 2;
    options.clips = clips;
    fl_dataset *whole;
    FL_TRY(fl_read_videos(NAMES(path, path, path), &options, &whole, &last_error));
    fl_step *step;
    OK(fl_step_create("RandomResizedCrop", "{\"size\": 9}", &step, &last_error));
    OK(fl_dataset_transform(whole, "video", step, NULL, out, &last_error));
    fl_step_release(step);
    fl_dataset_release(whole);
    return FL_OK;
}

static int64_t check_epoch(fl_loader *loader) {
    int64_t rows = 0;
    fl_iterator *iterator = make_iterator(loader);
    for (fl_batch *batch; (batch = next_batch(iterator)); fl_batch_release(batch)) {
        const int64_t *start = column_of(batch, "start").data;
        fl_array clips = column_of(batch, "video");
        for (int64_t i = 0, frame_size = (int64_t)3 * 9 * 9; i < (int64_t)clips.size; i++) {
            int64_t frame = start[i / frame_size / 3] + i / frame_size % 3 * 2;
            assert_int_equal(((const uint8_t *)clips.data)[i], 2 * frame);
        }
        rows += fl_batch_rows(batch);
    }
    fl_iterator_release(iterator);
    return rows;
}

static void clips_have_their_frames(void **state) {
    make_scratch();
    const char *path = make_video("a.mp4");
    for (int way = 0; way < 6; way++) {
        fl_dataset *dataset;
        OK(open_clips(path, (fl_clips)(way % 3), &dataset));
        fl_loader_options options = FL_LOADER_OPTIONS;
        options.batch_size = 5;
        options.threads = 4;
        options.shuffle = way < 3 ? FL_SHUFFLE_NONE : FL_SHUFFLE_GLOBAL;
        fl_loader *loader = make_loader(dataset, &options);
        assert_int_equal(check_epoch(loader), way % 3 == FL_CLIPS_ALL ? 3 * 16 : 3);
        if (way == FL_CLIPS_ALL)
            assert_in_range(statistic(loader, "frames_decoded"), 3 * 48, 3 * FRAMES);
        fl_loader_release(loader);
        fl_dataset_release(dataset);
    }
}

static fl_status count_frame(void *count, int64_t index, const fl_image *frame, fl_error *error) {
    *(int *)count += frame->width == 48;
    return FL_OK;
}

static void bytes_in_memory_need_no_owner(void **state) {
    make_scratch();
    fl_vector file = {0};
    read_file(make_video("a.mp4"), &file);
    fl_video *video;
    OK(fl_video_open(&(fl_video_bytes){.data = file.data, .file.size = (int64_t)file.size}, NULL,
                     &video, &last_error));
    assert_int_equal(video->timeline.frame_count, FRAMES);
    int count = 0;
    fl_frame_request request = {
        .numbers = (int64_t[]){3, 70}, .count = 2, .take = count_frame, .context = &count};
    OK(fl_video_play(video, &request, &last_error));
    assert_int_equal(count, 2);
    fl_video_close(video);
    fl_vector_free(&file);
}

static void damage_is_a_bad_row_or_goes_unnoticed(void **state) {
    make_scratch();
    fl_random random = seeded_random();
    const char *paths[] = {make_video("a.mp4"), make_video("a.mkv"), make_video("a.ts")};
    int bad = 0;
    for (int round = 0; round < 30; round++) {
        fl_vector bytes = {0};
        read_file(paths[round % 3], &bytes);
        for (int i = 0; i < 12; i++)
            ((uint8_t *)bytes.data)[fl_random_below(&random, (int64_t)bytes.size)] ^=
                (uint8_t)fl_random_bits(&random);
        const char *path = scratch_path("%d.mp4", round);
        write_file(path, bytes.data, bytes.size);
        fl_vector_free(&bytes);
        fl_dataset *dataset;
        OK(open_clips(path, FL_CLIPS_ALL, &dataset));
        fl_loader_options options = FL_LOADER_OPTIONS;
        options.batch_size = 4;
        fl_loader *loader = make_loader(dataset, &options);
        uint64_t hash;
        fl_status status = try_hash_epoch(loader, &hash);
        assert_true(status == FL_OK || (status == FL_ERROR_DATA && last_error.row >= 0));
        bad += status != FL_OK;
        fl_loader_release(loader);
        fl_dataset_release(dataset);
    }
    assert_in_range(bad, 10, 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_frame_knows_its_key),
        cmocka_unit_test(clips_fit_and_follow_one_another),
        cmocka_unit_test_teardown(clips_have_their_frames, remove_scratch),
        cmocka_unit_test_teardown(bytes_in_memory_need_no_owner, remove_scratch),
        cmocka_unit_test_teardown(damage_is_a_bad_row_or_goes_unnoticed, remove_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
