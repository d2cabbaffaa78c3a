/* Works out what kind of data the paths hold, and which column has the images. */
#include <string.h>
#include <strings.h>

#include "cli.h"

static bool on_progress(void *context, const char *doing, int64_t done, int64_t total) {
    if (doing)
        show_progress(doing, (double)done, (double)total);
    return true;
}

static void on_warning(void *context, const char *message) { print_message("warning", message); }

const fl_monitor terminal_monitor = {NULL, on_progress, on_warning};

static fl_status open_as(const char *format, fl_names paths, fl_csv_options csv, fl_dataset **out,
                         fl_error *error) {
    csv.monitor = terminal_monitor;
    if (strcmp(format, "video") == 0)
        return fail(error, FL_ERROR_ARGUMENT, "the command does not read video; use read_videos");
    if (strcmp(format, "csv") == 0)
        return fl_read_csv(paths, &csv, out, error);
    if (strcmp(format, "parquet") == 0)
        return fl_read_parquet(
            paths, &(fl_parquet_options){sizeof(fl_parquet_options), .monitor = terminal_monitor},
            out, error);
    if (strcmp(format, "tar") == 0)
        return fl_read_tar(paths, &(fl_tar_options){sizeof(fl_tar_options), terminal_monitor}, out,
                           error);
    return fl_read_images(
        paths, &(fl_image_options){sizeof(fl_image_options), .monitor = terminal_monitor}, out,
        error);
}

static const char *format_by_name(const char *path) {
    static const char *const endings[][2] = {
        {".parquet", "parquet"}, {".parq", "parquet"}, {".pq", "parquet"}, {".tar", "tar"},
        {".tar.gz", "tar"},      {".tgz", "tar"},      {".csv", "csv"},    {".tsv", "csv"},
        {".psv", "csv"},         {".tab", "csv"},      {".txt", "csv"},    {".gz", "csv"},
        {".zst", "csv"},         {".mp4", "video"},    {".mov", "video"},  {".mkv", "video"},
        {".webm", "video"},      {".avi", "video"}};
    size_t length = strncmp(path, "http", 4) == 0 ? strcspn(path, "?") : strlen(path);
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++) {
        size_t ending = strlen(endings[i][0]);
        if (length >= ending && strncasecmp(path + length - ending, endings[i][0], ending) == 0)
            return endings[i][1];
    }
    return NULL;
}

fl_status open_dataset(fl_names paths, const settings *given, fl_dataset **out, fl_error *error) {
    const char *format = given->format ? given->format : format_by_name(paths.items[0]);
    fl_status status = open_as(format ? format : "images", paths, given->csv, out, error);
    /* If none of them finds anything, the first complaint is the likeliest to help. */
    static const char *const others[] = {"parquet", "tar", "csv"};
    for (int i = 0; i < 3 && !format && status == FL_ERROR_NOT_FOUND; i++) {
        fl_error other;
        status = open_as(others[i], paths, given->csv, out, &other);
        if (status != FL_OK && status != FL_ERROR_NOT_FOUND)
            *error = other;
    }
    clear_progress();
    return status;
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
    static const char *const usual[] = {"image", "image.bytes", "jpg", "jpeg", "png", "webp"};
    for (size_t i = 0; i < sizeof usual / sizeof usual[0]; i++)
        if (has_column(dataset, usual[i], FL_BYTES))
            return usual[i];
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
