#include "image/tiff/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/numbers.h"
#include "image/codecs/codec.h"

struct fl_tiff_functions fl_tiff;

/* ---- Complaints */

/* The file that this thread has open, or NULL. */
static _Thread_local fl_tiff_file *current;

/* libtiff only warns of these, although it has made pixels up or left them out. */
static bool means_damage(const char *warning) {
    static const char *const signs[] = {"Corrupt JPEG data", "Premature", "Line length mismatch",
                                        "Improper JPEG strip/tile size", "Not enough data"};
    for (size_t i = 0; i < FL_COUNT(signs); i++)
        if (strstr(warning, signs[i]))
            return !strstr(warning, "extraneous bytes");
    return false;
}

FL_PRINTF(3, 0)
static void note(fl_tiff_file *file, bool is_error, const char *format, va_list values) {
    if (*file->complaint)
        return;
    vsnprintf(file->complaint, sizeof file->complaint, format, values);
    if (!is_error && !means_damage(file->complaint))
        *file->complaint = '\0';
}

void fl_tiff_listen(fl_tiff_file *file) {
    *file->complaint = '\0';
    file->is_overrun = false;
    errno = 0;
}

fl_status fl_tiff_explain(const fl_tiff_file *file, fl_error *error) {
    if (errno == ENOMEM)
        return FL_OUT_OF_MEMORY(error);
    if (file->is_overrun)
        return FL_TRUNCATED(error, "TIFF");
    if (strstr(file->complaint, "Unsupported JPEG data precision 12"))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "this TIFF holds a 12-bit JPEG, which the system's libtiff does not decode");
    return FL_DAMAGED(error, "TIFF", *file->complaint ? file->complaint : "libtiff cannot read it");
}

/* ---- From release 4.5 on, each file has handlers of its own. Older headers lack these types. */

typedef int file_handler(TIFF *tiff, void *file, const char *module, const char *format,
                         va_list values);

static struct {
    void *(*create)(void);
    void (*free)(void *options);
    void (*set_error_handler)(void *options, file_handler *handler, void *file);
    void (*set_warning_handler)(void *options, file_handler *handler, void *file);
    TIFF *(*open)(const char *name, const char *mode, thandle_t file, TIFFReadWriteProc read,
                  TIFFReadWriteProc write, TIFFSeekProc seek, TIFFCloseProc close,
                  TIFFSizeProc size, TIFFMapFileProc map, TIFFUnmapFileProc unmap, void *options);
} with_options;

/* Returning 1 keeps the message from the process's handlers. */
FL_PRINTF(4, 0)
static int on_file_error(TIFF *tiff, void *file, const char *module, const char *format,
                         va_list values) {
    note(file, true, format, values);
    return 1;
}

FL_PRINTF(4, 0)
static int on_file_warning(TIFF *tiff, void *file, const char *module, const char *format,
                           va_list values) {
    note(file, false, format, values);
    return 1;
}

/* ---- Older releases have only the process's handlers. Ours pass on what concerns other callers.
 */

static _Atomic TIFFErrorHandler earlier_error_handler, earlier_warning_handler;

FL_PRINTF(2, 0) static void on_any_error(const char *module, const char *format, va_list values) {
    if (current)
        note(current, true, format, values);
    else if (earlier_error_handler)
        earlier_error_handler(module, format, values);
}

FL_PRINTF(2, 0) static void on_any_warning(const char *module, const char *format, va_list values) {
    if (current)
        note(current, false, format, values);
    else if (earlier_warning_handler)
        earlier_warning_handler(module, format, values);
}

/* ---- Loading */

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static bool is_loaded;

static bool find(void *library, const char *name, void **function) {
    *function = dlsym(library, name);
    return *function != NULL;
}

static bool find_options(void *library) {
    return find(library, "TIFFOpenOptionsAlloc", (void **)&with_options.create) &&
           find(library, "TIFFOpenOptionsFree", (void **)&with_options.free) &&
           find(library, "TIFFOpenOptionsSetErrorHandlerExtR",
                (void **)&with_options.set_error_handler) &&
           find(library, "TIFFOpenOptionsSetWarningHandlerExtR",
                (void **)&with_options.set_warning_handler) &&
           find(library, "TIFFClientOpenExt", (void **)&with_options.open);
}

static void load(void) {
    void *library = dlopen("libtiff.so.6", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen("libtiff.so.5", RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&find(library, "TIFF" #name, (void **)&fl_tiff.name)
    is_loaded = library FL_TIFF_FUNCTIONS(AND_FIND);
    if (is_loaded && !find_options(library)) {
        earlier_error_handler = fl_tiff.SetErrorHandler(on_any_error);
        earlier_warning_handler = fl_tiff.SetWarningHandler(on_any_warning);
    }
}

/* ---- A file in memory */

static tmsize_t read_bytes(thandle_t handle, void *into, tmsize_t size) {
    fl_tiff_file *file = handle;
    size_t left = file->position < file->bytes.size ? file->bytes.size - file->position : 0;
    file->is_overrun |= (size_t)size > left;
    size = fl_clamp(size, 0, (int64_t)left);
    if (size > 0)
        memcpy(into, file->bytes.data + file->position, (size_t)size);
    file->position += (uint64_t)size;
    return size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    fl_tiff_file *file = handle;
    uint64_t start = whence == SEEK_SET   ? 0
                     : whence == SEEK_CUR ? file->position
                                          : file->bytes.size;
    return file->position = start + offset;
}

static toff_t size_of(thandle_t handle) { return ((fl_tiff_file *)handle)->bytes.size; }
static tmsize_t refuse_to_write(thandle_t handle, void *bytes, tmsize_t size) { return -1; }
static int close_nothing(thandle_t handle) { return 0; }

/* The file is not offered as a mapping, because only read_bytes() can tell that it is truncated. */
#define CALLBACKS read_bytes, refuse_to_write, seek, close_nothing, size_of, NULL, NULL

static TIFF *open_with_handlers(fl_tiff_file *file) {
    void *options = with_options.create();
    if (!options)
        return NULL;
    with_options.set_error_handler(options, on_file_error, file);
    with_options.set_warning_handler(options, on_file_warning, file);
    TIFF *tiff = with_options.open("TIFF", "r", file, CALLBACKS, options);
    with_options.free(options);
    return tiff;
}

fl_status fl_tiff_open(fl_tiff_file *file, fl_bytes bytes, fl_error *error) {
    *file = (fl_tiff_file){.bytes = bytes};
    pthread_once(&loading, load);
    if (!is_loaded)
        return FL_FAIL(error, FL_ERROR_IO,
                       "a TIFF needs libtiff 4.1 or later, which was not found; on Debian or "
                       "Ubuntu: sudo apt-get install libtiff6 (or libtiff5)");
    current = file;
    fl_tiff_listen(file);
    file->tiff = with_options.open ? open_with_handlers(file)
                                   : fl_tiff.ClientOpen("TIFF", "r", file, CALLBACKS);
    return file->tiff ? FL_OK : fl_tiff_explain(file, error);
}

void fl_tiff_close(fl_tiff_file *file) {
    if (file->tiff)
        fl_tiff.Close(file->tiff);
    current = NULL;
}
