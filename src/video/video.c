#include "video/video.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/cache/folder.h"
#include "io/path.h"

fl_status fl_video_rewind(fl_video *video, fl_error *error) {
    if (video->is_untouched)
        return FL_OK;
    video->module->close(video->container);
    video->container = NULL;
    FL_TRY(video->module->open(&video->input.host, &video->container, &video->track, error));
    video->is_untouched = true;
    return FL_OK;
}

static fl_status scan_packets(void *video, fl_vector *index, fl_error *error) {
    return fl_video_scan(video, index, error);
}

static fl_status make_cache_key(fl_storage *storage, fl_object file, fl_cache_key *key,
                                fl_error *error) {
    /* A listing records no version for a local file, because each machine may have its own copy.
     * The version therefore comes from the file itself. */
    fl_entry entry = {.version = file.version};
    if (!fl_path_has_trait(file.path, FL_STORE_HAS_VERSIONS))
        FL_TRY(fl_storage_stat(storage, file.path, &entry, error));
    char purpose[100];
    const fl_video_module *module;
    FL_TRY(fl_video_module_load(&module, error));
    int length = snprintf(purpose, sizeof purpose, "video timeline 3 %u %lld %u", module->version(),
                          (long long)file.size, entry.version);
    *key = fl_cache_key_add_path(fl_cache_key_add((fl_cache_key){0}, purpose, (size_t)length),
                                 file.path);
    return FL_OK;
}

static fl_status obtain_timeline(const fl_video_bytes *bytes, fl_index_recipe recipe, bool patient,
                                 fl_timeline *timeline, fl_error *error) {
    fl_vector index = {0};
    bool is_in_memory = fl_video_is_in_memory(bytes);
    recipe.path = bytes->file.path;
    if (!is_in_memory)
        FL_TRY(make_cache_key(bytes->storage, bytes->file, &recipe.key, error));
    fl_status status = is_in_memory ? recipe.build(recipe.context, &index, error)
                                    : fl_index_obtain(&recipe, patient, &index, error);
    if (status == FL_OK)
        status = fl_timeline_read(&index, timeline, error);
    fl_vector_free(&index);
    return status;
}

/* The caller must close `*out`, even after a failure. */
static fl_status create(const fl_video_bytes *bytes, fl_budget *budget, fl_video **out,
                        fl_error *error) {
    fl_video *video = *out = calloc(1, sizeof *video);
    if (!video)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_video_module_load(&video->module, error));
    return fl_video_input_open(&video->input, bytes, budget, error);
}

static fl_status open_and_scan(void *bytes, fl_vector *index, fl_error *error) {
    fl_video *video;
    fl_status status = create(bytes, NULL, &video, error);
    if (status == FL_OK)
        status = fl_video_scan(video, index, error);
    fl_video_close(video);
    return status;
}

fl_status fl_video_probe(fl_storage *storage, fl_object file, bool patient, fl_timeline *timeline,
                         fl_error *error) {
    fl_video_bytes bytes = {.storage = storage, .file = file};
    return obtain_timeline(&bytes, (fl_index_recipe){.build = open_and_scan, .context = &bytes},
                           patient, timeline, error);
}

fl_status fl_video_charge(fl_video *video, int64_t bytes, fl_error *error) {
    enum { BYTES_FOR_EACH_PACKET = 100 };
    bytes += video->timeline.packet_count * BYTES_FOR_EACH_PACKET;
    if (!video->input.budget || bytes <= video->charged)
        return FL_OK;
    FL_TRY(fl_budget_charge(video->input.budget, bytes - video->charged, error));
    video->charged = bytes;
    return FL_OK;
}

fl_status fl_video_open(const fl_video_bytes *bytes, fl_budget *budget, fl_video **out,
                        fl_error *error) {
    fl_video *video;
    fl_status status = create(bytes, budget, &video, error);
    if (status == FL_OK)
        status = obtain_timeline(bytes, (fl_index_recipe){.build = scan_packets, .context = video},
                                 true, &video->timeline, error);
    if (status == FL_OK)
        status = fl_video_charge(video, 0, error);
    if (status == FL_OK)
        *out = video;
    else
        fl_video_close(video);
    return status;
}

void fl_video_close(fl_video *video) {
    if (!video)
        return;
    fl_video_stop(video);
    if (video->container)
        video->module->close(video->container);
    if (video->charged > 0)
        fl_budget_refund(video->input.budget, video->charged);
    fl_timeline_free(&video->timeline);
    fl_video_input_free(&video->input);
    free(video);
}
