/* Opens the user's paths in the right format, and finds the column that has the images. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

static bool on_progress(void *context, const char *doing, int64_t done, int64_t total) {
    if (doing)
        show_progress(doing, (double)done, (double)total);
    return true;
}

static void on_warning(void *context, const char *message) { print_message("warning", message); }

const fl_monitor terminal_monitor = {.progress = on_progress, .warn = on_warning};

/* Reading video needs a clip's length, for which the command has no option. */
static bool is_video(const char *format) { return strcmp(format, "videos") == 0; }

const char *offered_format(int index) {
    for (int i = 0; fl_format_name(i); i++)
        if (!is_video(fl_format_name(i)) && index-- == 0)
            return fl_format_name(i);
    return NULL;
}

/* Jansson's writer is not used, because it refuses text that is not UTF-8. */
static void write_text_argument(FILE *json, const char *name, const char *value) {
    if (!value)
        return;
    fprintf(json, ", \"%s\": \"", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        fprintf(json, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputc('"', json);
}

static void write_number_argument(FILE *json, const char *name, int64_t value) {
    if (value != FL_AUTO)
        fprintf(json, ", \"%s\": %lld", name, (long long)value);
}

static void write_csv_arguments(FILE *json, const csv_settings *csv) {
    const char *header = csv->header ? "true" : "false";
    fprintf(json, "\"header\": %s", csv->header == FL_AUTO ? "null" : header);
    write_number_argument(json, "skip_rows", csv->skip_rows);
    write_text_argument(json, "delimiter", csv->delimiter);
    write_text_argument(json, "decimal", csv->decimal);
    write_text_argument(json, "encoding", csv->encoding);
}

static void write_token_arguments(FILE *json, const token_settings *tokens) {
    fprintf(json, "\"overlap\": %lld", tokens->overlap == FL_AUTO ? 0 : (long long)tokens->overlap);
    write_number_argument(json, "length", tokens->length);
    write_number_argument(json, "eos", tokens->eos);
    write_text_argument(json, "dtype", tokens->dtype);
}

static const char *json_flag(bool value) { return value ? "true" : "false"; }

static void write_coco_arguments(FILE *json, const annotation_settings *annotations) {
    const char *shapes = json_flag(annotations->use != USES_BOXES);
    fprintf(json, "\"masks\": %s, \"keypoints\": %s, \"crowds\": %s, \"if_present\": true", shapes,
            shapes, json_flag(annotations->use == CHECKS_EVERYTHING));
    write_text_argument(json, "annotations", annotations->path);
}

/* Polygons are parsed for their boxes, so checking them needs no masks. */
static void write_yolo_arguments(FILE *json, const annotation_settings *annotations) {
    fprintf(json, "\"masks\": %s",
            json_flag(annotations->use == DRAWS_SHAPES && annotations->keypoints == FL_AUTO));
    write_number_argument(json, "keypoints", annotations->keypoints);
    write_text_argument(json, "annotations", annotations->path);
}

/* Returns the JSON for fl_read, which the caller frees; or NULL if memory ran out. */
static char *write_arguments(const char *format, const settings *given) {
    char *text = NULL;
    size_t size;
    FILE *json = open_memstream(&text, &size);
    if (!json)
        return NULL;
    fputc('{', json);
    if (strcmp(format, "csv") == 0)
        write_csv_arguments(json, &given->csv);
    if (strcmp(format, "tokens") == 0)
        write_token_arguments(json, &given->tokens);
    if (strcmp(format, "coco") == 0)
        write_coco_arguments(json, &given->annotations);
    if (strcmp(format, "yolo") == 0)
        write_yolo_arguments(json, &given->annotations);
    fputc('}', json);
    bool failed = ferror(json);
    if (fclose(json) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

static fl_status open_as(const char *format, fl_names paths, const settings *given,
                         fl_dataset **out, fl_error *error) {
    if (is_video(format))
        return fail(error, FL_ERROR_ARGUMENT, "the command does not read video; use read_videos");
    char *arguments = write_arguments(format, given);
    if (!arguments)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    fl_read_options options = FL_READ_OPTIONS;
    options.monitor = terminal_monitor;
    fl_status status = fl_read(format, paths, arguments, &options, out, error);
    free(arguments);
    return status;
}

/* An error about a file's content misleads if the format that was guessed is wrong. */
static void explain_guess(const char *path, const char *format) {
    char message[160];
    snprintf(message, sizeof message,
             "the files were taken for %s; if they are something else, pass --format", format);
    if (strcmp(format, "tokens") == 0)
        print_message("warning",
                      "the files were taken for tokens; to check .npy files of other "
                      "arrays, give `feedline check` a pattern such as \"data/**/*.npy\"");
    else if (fl_format_guess(path, 1))
        print_message("warning", message);
}

/* Tries each likely format until one finds files. If none does, the first format's error is kept,
 * because it is the likeliest to help. */
static fl_status open_by_guessing(fl_names paths, settings *given, fl_dataset **out,
                                  fl_error *error) {
    fl_status status = FL_ERROR_NOT_FOUND;
    for (int i = 0; status == FL_ERROR_NOT_FOUND && fl_format_guess(paths.items[0], i); i++) {
        fl_error attempt;
        given->format = fl_format_guess(paths.items[0], i);
        status = open_as(given->format, paths, given, out, &attempt);
        if (status != FL_OK && (i == 0 || status != FL_ERROR_NOT_FOUND))
            *error = attempt;
    }
    if (status == FL_ERROR_DATA || status == FL_ERROR_ARGUMENT)
        explain_guess(paths.items[0], given->format);
    return status;
}

static bool has_token_options(const token_settings *tokens) {
    return tokens->dtype || tokens->length != FL_AUTO || tokens->overlap != FL_AUTO ||
           tokens->eos != FL_AUTO;
}

bool names_arrays(fl_names paths, const settings *given) {
    for (size_t i = 0; i < paths.count; i++) {
        const char *extension = strrchr(paths.items[i], '.');
        if (!extension || strcasecmp(extension, ".npy") != 0)
            return false;
    }
    return !given->format && !has_token_options(&given->tokens);
}

/* COCO's annotations are a JSON file, and YOLO's are a folder. */
static fl_status choose_annotated_format(settings *given, fl_error *error) {
    const char *path = given->annotations.path;
    if (!path && given->annotations.keypoints == FL_AUTO)
        return FL_OK;
    const char *kind = path ? fl_format_guess(path, 0) : "";
    if (!given->format)
        given->format = strcmp(kind, "json") == 0 ? "coco" : "yolo";
    if (!reads_annotations(given))
        return fail(error, FL_ERROR_ARGUMENT, "--format %s has no annotations", given->format);
    if (given->annotations.keypoints != FL_AUTO && strcmp(given->format, "coco") == 0)
        return fail(error, FL_ERROR_ARGUMENT,
                    "--keypoints is for YOLO; a COCO file's keypoints are always read");
    return FL_OK;
}

fl_status open_dataset(fl_names paths, settings *given, fl_dataset **out, fl_error *error) {
    TRY(choose_annotated_format(given, error));
    if (!given->format && has_token_options(&given->tokens))
        given->format = "tokens";
    if (!given->format && given->checks_arrays)
        given->format = "files";
    fl_status status = given->format ? open_as(given->format, paths, given, out, error)
                                     : open_by_guessing(paths, given, out, error);
    clear_progress();
    return status;
}

bool reads_plain_rows(const settings *given) {
    return !given->column &&
           (strcmp(given->format, "json") == 0 || strcmp(given->format, "text") == 0);
}

bool reads_annotations(const settings *given) {
    return strcmp(given->format, "coco") == 0 || strcmp(given->format, "yolo") == 0;
}

bool has_column(const fl_dataset *dataset, const char *name, fl_dtype dtype) {
    for (int i = 0; i < fl_dataset_column_count(dataset); i++) {
        fl_field field = fl_dataset_field(dataset, i);
        if (strcmp(field.name, name) == 0)
            return field.dtype == dtype && field.ndim == 0;
    }
    return false;
}

static const char *guess_image_column(const fl_dataset *dataset) {
    static const char *const usual[] = {"image", "image.bytes"};
    static const char *const extensions[] = {"jpg", "jpeg", "png", "webp"};
    for (size_t i = 0; i < sizeof usual / sizeof usual[0]; i++)
        if (has_column(dataset, usual[i], FL_BYTES))
            return usual[i];
    /* The rows of a shard may hold their images in different formats. */
    for (size_t i = 0; i < sizeof extensions / sizeof extensions[0]; i++)
        if (has_column(dataset, extensions[i], FL_BYTES))
            return "jpg;jpeg;png;webp";
    for (int i = 0; i < fl_dataset_column_count(dataset); i++)
        if (has_column(dataset, fl_dataset_field(dataset, i).name, FL_BYTES))
            return fl_dataset_field(dataset, i).name;
    return NULL;
}

fl_status keep_images(fl_dataset **dataset, const char *column, fl_error *error) {
    column = column ? column : guess_image_column(*dataset);
    if (!column)
        return fail(error, FL_ERROR_ARGUMENT,
                    "no column holds bytes; name one of images or of their URLs with --column");
    const char *from[3] = {column}, *to[3] = {"image"};
    size_t count = 1;
    const char *path = has_column(*dataset, "path", FL_TEXT) ? "path" : "key";
    if (has_column(*dataset, path, FL_TEXT) && strcmp(path, column) != 0) {
        from[count] = path;
        to[count++] = "path";
    }
    if (has_column(*dataset, "label", FL_INT64) && fl_dataset_classes(*dataset).count > 0) {
        from[count] = to[count] = "label";
        count++;
    }
    fl_dataset *chosen, *before = *dataset;
    TRY(fl_dataset_select(before, (fl_names){from, count}, &chosen, error));
    fl_status status =
        fl_dataset_rename(chosen, (fl_names){from, count}, (fl_names){to, count}, dataset, error);
    fl_dataset_release(chosen);
    TRY(status);
    fl_dataset_release(before);
    return has_column(*dataset, "image", FL_TEXT) ? add_step(dataset, "Download", NULL, error)
                                                  : FL_OK;
}
