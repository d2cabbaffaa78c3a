/* feedline check: decodes every image or parses every line, and lists the rows that fail. */
#include <stdlib.h>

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

typedef struct findings {
    int64_t count;
    fl_dataset *paths;
    json_t *list; /* the bad rows, for --json; NULL if each is printed when it is found */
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
        fl_batch_release(batch);
        if (status == FL_OK || error->row < 0)
            continue;
        int64_t batch_end = row + batch_size < end ? row + batch_size : end;
        status = batch_size == 1 ? note_bad_row(found, error, error)
                                 : check_rows(decoded, row, batch_end, 1, found, error);
    }
    fl_iterator_release(iterator);
    return status;
}

fl_status run_check(fl_dataset *dataset, const settings *given, fl_error *error) {
    enum { LINES_AT_ONCE = 512 };
    long long rows = fl_dataset_rows(dataset);
    findings found = {.list = given->json ? json_array() : NULL};
    fl_dataset *decoded = fl_dataset_retain(dataset);
    bool is_plain = reads_plain_rows(given);
    fl_status status = is_plain ? FL_OK : add_step(&decoded, "DecodeImage", NULL, error);
    if (status == FL_OK && !is_plain && has_column(dataset, "path", FL_TEXT))
        status = fl_dataset_select(dataset, (fl_names){(const char *[]){"path"}, 1}, &found.paths,
                                   error);
    if (status == FL_OK)
        status = check_rows(decoded, 0, rows, is_plain ? LINES_AT_ONCE : 1, &found, error);
    clear_progress();

    if (status == FL_OK && given->json)
        status = print_json(json_pack("{s:I, s:O}", "rows", rows, "bad_rows", found.list), error);
    else if (status == FL_OK)
        printf("%lld rows checked, %lld bad\n", rows, (long long)found.count);
    json_decref(found.list);
    fl_dataset_release(found.paths);
    fl_dataset_release(decoded);
    return status == FL_OK && found.count > 0 ? FL_END : status;
}
