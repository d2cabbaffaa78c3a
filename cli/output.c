/* Prints text, JSON, messages and progress. */
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

enum { BAR_WIDTH = 30 };

static bool progress_shown;

fl_status fail(fl_error *error, fl_status status, const char *format, ...) {
    *error = (fl_error){.status = status, .row = -1};
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    return status;
}

void print_text(FILE *stream, const char *text) {
    char *printable = fl_printable(text);
    fputs(printable ? printable : "?", stream);
    fl_free(printable);
}

json_t *json_text(const char *text) {
    /* JSON escapes control characters itself, so only text that is not UTF-8 needs changing. */
    json_t *value = json_string(text);
    if (value)
        return value;
    char *printable = fl_printable(text);
    value = json_string(printable);
    fl_free(printable);
    return value;
}

json_t *json_box(const float box[4]) {
    return json_pack("[ffff]", (double)box[0], (double)box[1], (double)box[2], (double)box[3]);
}

fl_status print_json(json_t *value, fl_error *error) {
    int failed =
        json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    json_decref(value);
    putchar('\n');
    return failed ? fail(error, FL_ERROR_IO, "cannot write the result") : FL_OK;
}

void print_message(const char *kind, const char *message) {
    clear_progress();
    fprintf(stderr, "feedline: %s: ", kind);
    print_text(stderr, message);
    fputc('\n', stderr);
}

double now_in_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void show_progress(const char *doing, double done, double total) {
    static double drawn_at;
    if ((progress_shown && now_in_seconds() - drawn_at < 0.1) || !isatty(STDERR_FILENO))
        return;
    drawn_at = now_in_seconds();
    progress_shown = true;
    if (total <= 0) {
        fprintf(stderr, "\r\033[K%s: %.0f files", doing, done);
        return;
    }
    double share = done < total ? done / total : 1;
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < share * BAR_WIDTH ? '#' : '-';
    fprintf(stderr, "\r\033[K%s [%s] %3.0f%%", doing, bar, 100 * share);
}

void clear_progress(void) {
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
