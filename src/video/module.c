#include "video/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static const fl_video_module *module;
static fl_error failure;

#ifdef FL_FFMPEG_RELEASE
static char module_path[PATH_MAX];

/* The module is in the same directory as this library. The path is resolved at load time, because
 * the library's path may be relative and the program may change directory later. */
__attribute__((constructor)) static void find_module(void) {
    Dl_info self;
    char own[PATH_MAX];
    if (dladdr(module_path, &self) && realpath(self.dli_fname, own))
        snprintf(module_path, sizeof module_path, "%.*s/libfeedline_video.so",
                 (int)(strrchr(own, '/') - own), own);
}

static void load(void) {
    void *library = dlopen(module_path, RTLD_NOW | RTLD_LOCAL);
    const fl_video_module *(*start)(const char *) = NULL;
    if (library)
        *(void **)&start = dlsym(library, "fl_video_module_start");
    const char *cause = start ? "its video module is of another version" : dlerror();
    module = start ? start(FL_VERSION) : NULL;
    if (!module)
        fl_error_set(&failure, FL_ERROR_IO,
                     "this build of Feedline reads video with the libraries of FFmpeg %s and no "
                     "other release, and cannot load them (%s). Install that release, or build "
                     "Feedline from source against yours; on Debian or Ubuntu: sudo apt-get "
                     "install ffmpeg libavformat-dev libswscale-dev",
                     FL_FFMPEG_RELEASE, cause);
}
#else
static void load(void) {
    fl_error_set(&failure, FL_ERROR_IO,
                 "this build of Feedline cannot read video. Install the headers of FFmpeg 5.1 or "
                 "later and build it again; on Debian or Ubuntu: sudo apt-get install "
                 "libavformat-dev libswscale-dev");
}
#endif

fl_status fl_video_module_load(const fl_video_module **out, fl_error *error) {
    pthread_once(&loading, load);
    if (!module)
        return FL_FAIL(error, FL_ERROR_IO, "%s", failure.message);
    *out = module;
    return FL_OK;
}
