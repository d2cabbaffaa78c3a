#include "sources/videos/videos.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "sources/list.h"
#include "sources/videos/internal.h"
#include "video/module.h"

/* The engine reads a file up to this size whole. The decoder reads a larger file itself, and takes
 * only the parts that it needs. */
#define LARGEST_READ_WHOLE (8 * FL_MIB)

typedef struct video_source {
    fl_source base;
    fl_listing listing;
    fl_clip_rule rule; /* not saved, because the step that decodes the clips saves its own copy */
    fl_vector clips;   /* of fl_listed_clip, one for each row; empty if each file is a row */
    int start, place;  /* indexes in the schema; `start` is -1 if there is no such column */
} video_source;

enum { VIDEO_COLUMN };

static const video_source *videos_of(const fl_source *source) {
    return (const video_source *)source;
}

static fl_listed_clip clip_at(const fl_source *source, int64_t row) {
    const fl_vector *clips = &videos_of(source)->clips;
    return clips->size > 0 ? ((const fl_listed_clip *)clips->data)[row]
                           : (fl_listed_clip){.file = (int32_t)row, .count = 1};
}

static bool is_video(const char *name) {
    static const char *const usual[] = {"mp4", "m4v", "mov",  "mkv", "webm", "avi", "mpg", "mpeg",
                                        "ts",  "mts", "m2ts", "flv", "wmv",  "ogv", "3gp", "mxf"};
    return fl_has_extension(name, (fl_names){usual, FL_COUNT(usual)});
}

static bool looks_like_video(const char *name) {
    static const char *const unusual[] = {"gif", "y4m", "ivf", "h264", "h265", "hevc",
                                          "264", "265", "m2v", "vob",  "asf",  "dv",
                                          "nut", "qt",  "3g2", "f4v"};
    return is_video(name) || fl_has_extension(name, (fl_names){unusual, FL_COUNT(unusual)});
}

static fl_status add_column(fl_source *source, const char *name, fl_type type, int *column,
                            fl_error *error) {
    *column = fl_schema_count(&source->schema);
    return fl_schema_add(&source->schema, name, &type, error);
}

static fl_status describe_videos(video_source *self, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(fl_listing_describe(&self->listing, "video", source, error));
    self->start = -1;
    if (self->clips.size > 0) {
        FL_TRY(add_column(source, "start", (fl_type){.dtype = FL_INT64}, &self->start, error));
        source->rows = (int64_t)FL_VECTOR_COUNT(&self->clips, fl_listed_clip);
    }
    source->bytes = 0;
    for (int64_t row = 0; row < source->rows; row++) {
        fl_listed_clip clip = clip_at(source, row);
        int64_t size = fl_listing_file(&self->listing, clip.file)->size;
        source->bytes += size > LARGEST_READ_WHOLE ? 0 : size;
        if (self->start >= 0)
            source->identity = fl_hash(source->identity, (uint64_t)clip.start);
    }
    fl_type place = {
        .dtype = FL_INT64, .ndim = 1, .shape = {sizeof(fl_clip_place) / sizeof(int64_t)}};
    return add_column(source, FL_PLACE_COLUMN, place, &self->place, error);
}

static video_source *allocate(void) {
    video_source *self = calloc(1, sizeof *self);
    if (self)
        self->base.class = &fl_videos_class;
    return self;
}

static fl_status list_videos(video_source *self, fl_names paths, const fl_video_options *options,
                             fl_error *error) {
    static const fl_file_kind videos = {
        .plural = "videos", .is_listed = is_video, .is_related = looks_like_video};
    FL_TRY(fl_storage_choose(options->storage, &self->listing.storage, error));
    FL_TRY(fl_listing_build(&self->listing, paths, &videos, options->classes, error));
    if (self->rule.clips == FL_CLIPS_ALL)
        FL_TRY(fl_clips_list(&self->listing, &self->rule, &self->clips, error));
    return describe_videos(self, error);
}

fl_status fl_videos_open(fl_names paths, const fl_video_options *options, fl_source **out,
                         fl_error *error) {
    fl_clip_rule rule = {.frames = options->frames,
                         .frame_step = options->frame_step,
                         .fps = options->fps,
                         .clips = options->clips};
    FL_TRY(fl_clip_rule_check(&rule, error));
    /* A missing FFmpeg is reported before the slow listing. */
    const fl_video_module *module;
    FL_TRY(fl_video_module_load(&module, error));
    video_source *self = allocate();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->rule = rule;
    return fl_source_publish(&self->base, list_videos(self, paths, options, error), out);
}

const fl_clip_rule *fl_videos_rule(const fl_source *source) { return &videos_of(source)->rule; }

static fl_status open_videos(fl_names paths, fl_arguments *arguments,
                             const fl_open_context *context, fl_source **out, fl_error *error) {
    static const char *const ways[] = {
        [FL_CLIPS_RANDOM] = "random", [FL_CLIPS_CENTER] = "center", [FL_CLIPS_ALL] = "all"};
    fl_video_options options = FL_VIDEO_OPTIONS;
    options.storage = context->storage;
    FL_TRY(fl_argument_integer(arguments, "frames", &options.frames, error));
    FL_TRY(fl_argument_integer(arguments, "frame_step", &options.frame_step, error));
    FL_TRY(fl_argument_real(arguments, "fps", &options.fps, error));
    FL_TRY(fl_argument_list(arguments, "classes", &options.classes, error));
    int clips = (int)options.clips;
    FL_TRY(fl_argument_choice(arguments, "clips", (fl_names){ways, FL_COUNT(ways)}, &clips, error));
    options.clips = (fl_clips)clips;
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return fl_videos_open(paths, &options, out, error);
}

static fl_status load_videos(fl_reader *in, fl_source **out, fl_error *error) {
    video_source *self = allocate();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_listing_load(&self->listing, in, error);
    if (status == FL_OK)
        status = fl_clips_load(in, fl_listing_rows(&self->listing), &self->clips, error);
    if (status == FL_OK)
        status = describe_videos(self, error);
    return fl_source_publish(&self->base, status, out);
}

static void save_videos(const fl_source *source, fl_vector *out) {
    fl_listing_save(&videos_of(source)->listing, out);
    fl_clips_save(&videos_of(source)->clips, out);
}

static void destroy_videos(fl_source *source) {
    fl_listing_free(&((video_source *)source)->listing);
    fl_vector_free(&((video_source *)source)->clips);
}

static bool is_read(const fl_source *source, int column) { return column == VIDEO_COLUMN; }

static fl_range plan_file(const fl_source *source, int column, int64_t row, bool scattered) {
    fl_listed_clip clip = clip_at(source, row);
    int64_t size = fl_listing_file(&videos_of(source)->listing, clip.file)->size;
    return (fl_range){.object = size > LARGEST_READ_WHOLE ? FL_NO_OBJECT : clip.file,
                      .length = size,
                      .block = scattered || clip.count == 1 ? FL_UNSHARED : clip.file,
                      .uses = clip.count};
}

static fl_object locate_file(const fl_source *source, int64_t file, char path[PATH_MAX]) {
    return fl_listing_object(&videos_of(source)->listing, file, path);
}

static int64_t find_affinity_group(const fl_source *source, int64_t row) {
    fl_listed_clip clip = clip_at(source, row);
    return clip.count > 1 ? row - clip.place_in_group : FL_NO_AFFINITY;
}

static void describe_clip(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_listing_path(&videos_of(source)->listing, clip_at(source, row).file, text, size);
}

static fl_status decode_clips(const fl_source *source, fl_source_work *work, fl_error *error) {
    const video_source *self = videos_of(source);
    fl_column *const *columns = work->columns;
    for (; work->done < work->count; work->done++) {
        int64_t row = work->rows[work->done], slot = work->slots[work->done];
        fl_listed_clip clip = clip_at(source, row);
        const fl_listed_file *file = fl_listing_file(&self->listing, clip.file);
        FL_TRY(fl_listing_decode(&self->listing, clip.file, work, error));
        if (self->start >= 0 && columns[self->start])
            *(int64_t *)fl_column_slot(columns[self->start], slot) = clip.start;
        if (columns[self->place])
            *(fl_clip_place *)fl_column_slot(columns[self->place], slot) =
                (fl_clip_place){.size = file->size,
                                .version = file->version,
                                .clip = clip.number,
                                .is_followed = row + 1 < source->rows &&
                                               clip_at(source, row + 1).place_in_group > 0,
                                .group_end = clip.group_end};
    }
    return FL_OK;
}

const fl_source_class fl_videos_class = {
    .name = "videos",
    .open = open_videos,
    .extensions = (const char *const[]){".mp4", ".mov", ".mkv", ".webm", ".avi", NULL},
    .is_read = is_read,
    .plan = plan_file,
    .locate = locate_file,
    .affinity_group = find_affinity_group,
    .decode = decode_clips,
    .describe = describe_clip,
    .save = save_videos,
    .load = load_videos,
    .destroy = destroy_videos,
};
