/* feedline check: decodes every image or array, or parses every line, and lists the rows that fail.
 * It also lists the boxes that are empty, or that reach outside their image. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static char *path_of_row(fl_dataset *paths, int64_t row) {
    fl_iterator *iterator = NULL;
    fl_batch *batch = NULL;
    char *path = NULL;
    if (paths && fl_dataset_scan(paths, row, 1, 1, NULL, &iterator, NULL) == FL_OK &&
        fl_iterator_next(iterator, -1, &batch, NULL) == FL_OK)
        path = copy_path(batch, 0);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    return path;
}

/* The boxes that have one kind of fault. */
typedef struct box_findings {
    const char *fault; /* goes before "the WxH image" */
    int64_t count;
    json_t *list; /* for --json; NULL if each is printed when it is found */
} box_findings;

typedef struct findings {
    int64_t count;
    fl_dataset *paths;
    fl_dataset *samples; /* The images' stored samples, or NULL if the rows are not images. */
    bool has_told_of_samples;
    json_t *list; /* the bad rows, for --json; NULL if each is printed when it is found */
    bool has_boxes;
    box_findings outside, empty;
} findings;

static fl_status note_bad_row(findings *found, const fl_error *cause, fl_error *error) {
    found->count++;
    if (!found->list) {
        clear_progress();
        print_text(stdout, cause->message);
        putchar('\n');
        return FL_OK;
    }
    char *path = path_of_row(found->paths, cause->row);
    json_t *item =
        json_pack("{s:I, s:o, s:o}", "row", (json_int_t)cause->row, "path",
                  path ? json_text(path) : json_null(), "error", json_text(cause->message));
    free(path);
    return json_array_append_new(found->list, item) == 0
               ? FL_OK
               : fail(error, FL_ERROR_MEMORY, "out of memory");
}

/* Annotations are rounded when they are saved, so half a pixel does not count. */
static bool reaches_outside(const float box[4], int64_t width, int64_t height) {
    return box[0] < -0.5 || box[1] < -0.5 || box[2] > (double)width + 0.5 ||
           box[3] > (double)height + 0.5;
}

typedef struct found_box {
    long long row, index, width, height;
    const char *path;
    const float *corners;
} found_box;

static fl_status note_box(box_findings *found, const found_box *box, fl_error *error) {
    found->count++;
    if (!found->list) {
        const float *corners = box->corners;
        clear_progress();
        print_text(stdout, box->path);
        printf(" (row %lld): box %lld, from (%.1f, %.1f) to (%.1f, %.1f), %s the %lldx%lld image\n",
               box->row, box->index, corners[0], corners[1], corners[2], corners[3], found->fault,
               box->width, box->height);
        return FL_OK;
    }
    json_t *item = json_pack("{s:I, s:o, s:I, s:o, s:I, s:I}", "row", box->row, "path",
                             json_text(box->path), "index", box->index, "box",
                             json_box(box->corners), "width", box->width, "height", box->height);
    return json_array_append_new(found->list, item) == 0
               ? FL_OK
               : fail(error, FL_ERROR_MEMORY, "out of memory");
}

/* The batch has one row, whose number is `row`. */
static fl_status check_boxes(const fl_batch *batch, int64_t row, findings *found, fl_error *error) {
    fl_array image = value_of(batch, "image", 0), boxes = value_of(batch, "boxes", 0);
    char *path = copy_path(batch, 0);
    found_box box = {.row = row, .width = image.shape[2], .height = image.shape[1], .path = path};
    fl_status status = path ? FL_OK : fail(error, FL_ERROR_MEMORY, "out of memory");
    for (; box.index < boxes.shape[0] && status == FL_OK; box.index++) {
        box.corners = (const float *)boxes.data + box.index * 4;
        if (reaches_outside(box.corners, box.width, box.height))
            status = note_box(&found->outside, &box, error);
        else if (box.corners[2] <= box.corners[0] || box.corners[3] <= box.corners[1])
            status = note_box(&found->empty, &box, error);
    }
    free(path);
    return status;
}

/* A scientific TIFF has no 8-bit colours, but is sound if its stored samples can be decoded. */
static fl_status judge_failed_row(findings *found, fl_error *error) {
    fl_error cause = *error;
    if (!found->samples)
        return note_bad_row(found, &cause, error);
    fl_iterator *iterator;
    TRY(fl_dataset_scan(found->samples, cause.row, 1, 1, NULL, &iterator, error));
    fl_batch *batch = NULL;
    fl_status status = fl_iterator_next(iterator, -1, &batch, error);
    if (status == FL_OK && found->has_boxes)
        status = check_boxes(batch, cause.row, found, error);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    if (status != FL_OK)
        return error->row < 0 ? status : note_bad_row(found, error, error);
    if (!found->has_told_of_samples)
        print_message("warning", cause.message);
    found->has_told_of_samples = true;
    return FL_OK;
}

/* A batch reports only its first bad row, so a batch that fails is read again, a row at a time. */
static fl_status check_rows(fl_dataset *decoded, int64_t first, int64_t end, int64_t batch_size,
                            findings *found, fl_error *error) {
    fl_iterator *iterator;
    TRY(fl_dataset_scan(decoded, first, end - first, batch_size, NULL, &iterator, error));
    fl_status status = FL_OK;
    for (int64_t row = first; row < end && status == FL_OK; row += batch_size) {
        show_progress("Checking", (double)row, (double)fl_dataset_rows(decoded));
        fl_batch *batch = NULL;
        status = fl_iterator_next(iterator, -1, &batch, error);
        if (status == FL_OK && found->has_boxes)
            status = check_boxes(batch, row, found, error);
        fl_batch_release(batch);
        if (status == FL_OK || error->row < 0)
            continue;
        int64_t batch_end = row + batch_size < end ? row + batch_size : end;
        status = batch_size == 1 ? judge_failed_row(found, error)
                                 : check_rows(decoded, row, batch_end, 1, found, error);
    }
    fl_iterator_release(iterator);
    return status;
}

static fl_status report(const findings *found, long long rows, fl_error *error) {
    if (found->list)
        return print_json(json_pack("{s:I, s:O, s:O*, s:O*}", "rows", rows, "bad_rows", found->list,
                                    "boxes_outside", found->outside.list, "boxes_empty",
                                    found->empty.list),
                          error);
    printf("%lld rows checked, %lld bad", rows, (long long)found->count);
    if (found->has_boxes)
        printf(", %lld %s image", (long long)found->outside.count,
               found->outside.count == 1 ? "box outside its" : "boxes outside their");
    if (found->empty.count > 0)
        printf(", %lld empty", (long long)found->empty.count);
    putchar('\n');
    return FL_OK;
}

/* YOLO's labels for images/train are in labels/train. */
static void warn_of_unchecked_labels(fl_dataset *paths) {
    char *path = path_of_row(paths, 0), *last = NULL;
    for (char *at = path ? strstr(path, "/images/") : NULL; at; at = strstr(at + 1, "/images/"))
        last = at;
    if (last) {
        memcpy(last + 1, "labels", sizeof "labels" - 1);
        *strrchr(path, '/') = '\0';
        if (access(path, F_OK) == 0)
            print_message("warning", "only the images were checked; to check the folder of labels "
                                     "beside them too, pass --format yolo");
    }
    free(path);
}

fl_status run_check(fl_dataset *dataset, const settings *given, fl_error *error) {
    enum { LINES_AT_ONCE = 512 };
    long long rows = fl_dataset_rows(dataset);
    findings found = {.list = given->json ? json_array() : NULL,
                      .has_boxes = reads_annotations(given),
                      .outside.fault = "reaches outside",
                      .empty.fault = "has no area in"};
    if (given->json && found.has_boxes) {
        found.outside.list = json_array();
        found.empty.list = json_array();
    }
    fl_dataset *decoded = fl_dataset_retain(dataset);
    bool is_plain = reads_plain_rows(given);
    const char *decoder = given->checks_arrays ? "DecodeNpy" : "DecodeImage";
    fl_status status = is_plain ? FL_OK : add_step(&decoded, decoder, NULL, error);
    if (status == FL_OK && !is_plain && !given->checks_arrays) {
        found.samples = fl_dataset_retain(dataset);
        status =
            add_step(&found.samples, "DecodeImage",
                     "{\"mode\": \"raw\", \"dtype\": \"float32\", \"channels\": \"any\"}", error);
    }
    if (status == FL_OK && !is_plain && has_column(dataset, "path", FL_TEXT))
        status = fl_dataset_select(dataset, (fl_names){(const char *[]){"path"}, 1}, &found.paths,
                                   error);
    if (status == FL_OK)
        status = check_rows(decoded, 0, rows, is_plain ? LINES_AT_ONCE : 1, &found, error);
    clear_progress();
    if (status == FL_OK && strcmp(given->format, "images") == 0)
        warn_of_unchecked_labels(found.paths);

    if (status == FL_OK)
        status = report(&found, rows, error);
    json_decref(found.outside.list);
    json_decref(found.empty.list);
    json_decref(found.list);
    fl_dataset_release(found.paths);
    fl_dataset_release(found.samples);
    fl_dataset_release(decoded);
    return status == FL_OK && found.count + found.outside.count + found.empty.count > 0 ? FL_END
                                                                                        : status;
}
