#include "video/module.h"

#include <pthread.h>

#include "base/modules.h"

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static const fl_video_module *module;
static fl_module_failure failure;

static void load(void) { module = fl_module_load("video", "libavformat.so", &failure); }

fl_status fl_video_module_load(const fl_video_module **out, fl_error *error) {
    pthread_once(&loading, load);
    *out = module;
    if (module)
        return FL_OK;
    if (!*failure.releases)
        return FL_FAIL(error, FL_ERROR_IO,
                       "this build of Feedline cannot read video. Install the headers of FFmpeg 5 "
                       "or later and build it again; on Debian or Ubuntu: sudo apt-get install "
                       "libavformat-dev libswscale-dev");
    return FL_FAIL(error, FL_ERROR_IO,
                   "this build of Feedline reads video with the libraries of FFmpeg %s, and cannot "
                   "load them (%s). On Debian 12, Ubuntu 24.04 or later: sudo apt-get install "
                   "ffmpeg. With conda's Python: conda install -c conda-forge ffmpeg. If yours is "
                   "another release from 5 on, build Feedline from source against it",
                   failure.releases, failure.cause);
}
