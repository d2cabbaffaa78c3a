#include <string.h>

#include "base/modules.h"
#include "video/ffmpeg/container.h"

const void *fl_module_start(const char *version) {
    static const fl_video_module module = {
        .version = avformat_version,
        .open = fl_container_open,
        .close = fl_container_close,
        .next_packet = fl_container_next_packet,
        .seek = fl_container_seek,
        .read_order = fl_parser_read_order,
        .start_decoder = fl_decoder_start,
        .send = fl_decoder_send,
        .drain = fl_decoder_drain,
        .receive = fl_decoder_receive,
        .view = fl_frame_view,
        .release = fl_frame_release,
    };
    /* FFmpeg's log messages name no file, so they are silenced. A log level that the program has
     * chosen is left alone. */
    if (av_log_get_level() == AV_LOG_INFO)
        av_log_set_level(AV_LOG_FATAL);
    return strcmp(version, FL_VERSION) == 0 ? &module : NULL;
}
