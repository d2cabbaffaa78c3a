/* Positions the container at a given packet. FFmpeg's seeking is inexact, so the packets that
 * follow a seek are checked against the timeline. The last resort is to read from the start. */
#include "video/video.h"

static fl_status take_packet(fl_video *video, bool will_decode, fl_packet *out, fl_error *error) {
    video->is_untouched = false;
    return video->module->next_packet(video->container, will_decode, out, error);
}

static fl_status read_expected(fl_video *video, int64_t number, bool will_decode, fl_error *error) {
    fl_packet packet;
    fl_status status = take_packet(video, will_decode, &packet, error);
    if (status == FL_END ||
        (status == FL_OK && packet.size != video->timeline.packets[number].packet.size))
        return FL_VIDEO_CHANGED(error);
    return status;
}

fl_status fl_video_read_packet(fl_video *video, int64_t number, fl_error *error) {
    return read_expected(video, number, true, error);
}

/* Seeks to `time` and reads on until `key` is the current packet. Returns false if that packet does
 * not come. Errors are dropped here: an error that the seek did not cause recurs when the caller
 * reads from the start. */
static bool seek_towards(fl_video *video, int64_t time, const fl_packet *key) {
    if (time == FL_NO_TIME)
        return false;
    video->is_untouched = false;
    if (!video->module->seek(video->container, time))
        return false;
    for (fl_packet packet; take_packet(video, true, &packet, NULL) == FL_OK;) {
        if (packet.pts == key->pts && packet.size == key->size)
            return true;
        if (packet.pts > key->pts && !packet.is_hidden)
            return false;
    }
    return false;
}

fl_status fl_video_seek(fl_video *video, int64_t key, fl_error *error) {
    const fl_timeline *timeline = &video->timeline;
    if (!video->container)
        FL_TRY(fl_video_rewind(video, error));
    if (!timeline->is_counted && !(video->is_untouched && key == timeline->first_key)) {
        /* Some formats seek by PTS and others by DTS. Some land a little late, so the previous key
         * frame is tried too. */
        const fl_packet *packet = &timeline->packets[key].packet;
        int64_t earlier = key > timeline->first_key ? timeline->packets[key - 1].key : -1;
        if (seek_towards(video, packet->pts, packet) || seek_towards(video, packet->dts, packet) ||
            (earlier >= 0 && seek_towards(video, timeline->packets[earlier].packet.pts, packet)))
            return FL_OK;
    }
    FL_TRY(fl_video_rewind(video, error));
    for (int64_t number = 0; number <= key; number++)
        FL_TRY(read_expected(video, number, number == key, error));
    return FL_OK;
}
