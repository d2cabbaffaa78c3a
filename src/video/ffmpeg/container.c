/* Opens a video and reads its packets. FFmpeg is given no file name, no protocol and no way to open
 * anything, so a file cannot make FFmpeg read another file or a URL. */
#include "video/ffmpeg/container.h"

#include <errno.h>
#include <libavutil/avstring.h>
#include <libswscale/swscale.h>

#include "base/numbers.h"

/* The demuxers that are allowed. Each format holds its own video, unlike a playlist. */
#define FORMATS                                                                                    \
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,ivf,gif,mxf,nut,dv,yuv4mpegpipe,h264,hevc,m4v,"      \
    "mpegvideo,obu"

fl_status fl_container_check(const fl_container *container, int code, const char *doing,
                             fl_error *error) {
    if (container->host->failure.status != FL_OK)
        return fl_error_copy(error, &container->host->failure);
    /* FFmpeg's code does not tell whether memory ran out. It reports ENOMEM for the absurd sizes in
     * a damaged file, and other codes for some real shortages. The errno that malloc sets does
     * tell. */
    bool ran_out = code < 0 && errno == ENOMEM;
    errno = 0;
    if (ran_out)
        return FL_OUT_OF_MEMORY(error);
    return code < 0 ? FL_FAIL(error, FL_ERROR_DATA, "%s: %s", doing, av_err2str(code)) : FL_OK;
}

static bool is_next_packet(const fl_container *container, int size) {
    const AVIndexEntry *entry = avformat_index_get_entry(container->stream, container->next_entry);
    return entry && entry->pos == container->position && entry->size == size;
}

static int read_bytes(void *context, uint8_t *data, int size) {
    fl_container *container = context;
    if (container->position >= container->host->size || size <= 0)
        return AVERROR_EOF;
    size = (int)fl_min(size, container->host->size - container->position);
    /* An MP4's header has all the timestamps, but FFmpeg gives them out only with the packets. For
     * a packet that will not be decoded, the read is only pretended. */
    if (container->skips_data && is_next_packet(container, size))
        container->lacks_data = true;
    else if (!container->host->read(container->host, container->position, data, (size_t)size))
        return AVERROR_EXIT;
    container->position += size;
    return size;
}

static int64_t seek_bytes(void *context, int64_t offset, int whence) {
    fl_container *container = context;
    if (whence & AVSEEK_SIZE)
        return container->host->size;
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0)
        return AVERROR(EINVAL);
    return container->position = offset;
}

static int refuse_to_open(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                          AVDictionary **options) {
    return AVERROR(EPERM);
}

static fl_status recognise(fl_container *container, const AVInputFormat **kind, fl_error *error) {
    enum { BUFFER_SIZE = 32 * 1024 };
    uint8_t *buffer = av_malloc(BUFFER_SIZE);
    container->io =
        buffer ? avio_alloc_context(buffer, BUFFER_SIZE, 0, container, read_bytes, NULL, seek_bytes)
               : NULL;
    if (!container->io) {
        av_free(buffer);
        return FL_OUT_OF_MEMORY(error);
    }
    int code = av_probe_input_buffer2(container->io, kind, "", NULL, 0, 0);
    if (code == AVERROR(ENOMEM))
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_container_check(container, 0, NULL, error));
    if (code < 0)
        return FL_FAIL(error, FL_ERROR_DATA, "this is not a video in any format that FFmpeg knows");
    if (av_match_list((*kind)->name, FORMATS, ',') <= 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its format is %s, which is not one that holds a video in itself",
                       (*kind)->long_name ? (*kind)->long_name : (*kind)->name);
    return FL_OK;
}

static fl_status read_header(fl_container *container, const AVInputFormat *kind, fl_error *error) {
    container->is_mp4 = av_match_name("mov", kind->name);
    container->is_avi = av_match_name("avi", kind->name);
    bool has_whole_header = container->is_mp4 || av_match_name("matroska", kind->name);
    AVFormatContext *format = container->format = avformat_alloc_context();
    if (!format || !(format->protocol_whitelist = av_strdup("none")))
        return FL_OUT_OF_MEMORY(error);
    format->pb = container->io;
    format->io_open = refuse_to_open;
    format->fps_probe_size = 0;
    format->flags |= has_whole_header ? AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN : 0;
    int code = avformat_open_input(&container->format, "", kind, NULL);
    if (code >= 0 && !has_whole_header)
        code = avformat_find_stream_info(format, NULL);
    container->io->direct = container->is_mp4;
    return fl_container_check(container, code, "the video's header is damaged or cut short", error);
}

/* The stream with the highest rank is chosen. A stream marked as the default ranks first, and then
 * the largest frame. Cover art and streams that are not video have rank -1. */
static int64_t rank_stream(const AVStream *stream) {
    const AVCodecParameters *codec = stream->codecpar;
    if (codec->codec_type != AVMEDIA_TYPE_VIDEO ||
        stream->disposition & AV_DISPOSITION_ATTACHED_PIC)
        return -1;
    return fl_clamp((int64_t)codec->width * codec->height, 0, INT32_MAX) +
           (stream->disposition & AV_DISPOSITION_DEFAULT ? INT64_C(1) << 32 : 0);
}

static fl_status choose_stream(fl_container *container, fl_error *error) {
    int64_t best = -1;
    for (unsigned i = 0; i < container->format->nb_streams; i++) {
        AVStream *stream = container->format->streams[i];
        stream->discard = AVDISCARD_ALL;
        if (rank_stream(stream) > best) {
            best = rank_stream(stream);
            container->stream = stream;
        }
    }
    if (!container->stream)
        return FL_FAIL(error, FL_ERROR_DATA, "the file has no video stream");
    container->stream->discard = AVDISCARD_DEFAULT;
    for (int i = 0; container->is_mp4 && i < avformat_index_get_entries_count(container->stream);
         i++) {
        const AVIndexEntry *entry = avformat_index_get_entry(container->stream, i);
        if (entry->pos > container->host->size - entry->size)
            return FL_FAIL(error, FL_ERROR_DATA, "the video is truncated");
    }
    return FL_OK;
}

static const int32_t *as_matrix(const uint8_t *data, size_t size) {
    return size >= 9 * sizeof(int32_t) ? (const int32_t *)data : NULL;
}

/* FFmpeg 6.1 moved the side data from the stream to its codec's parameters. One module serves both
 * 6.0 and 6.1, so the place is chosen at run time. */
#define MOVED_SIDE_DATA AV_VERSION_INT(60, 31, 100)

static const int32_t *find_display_matrix(const AVStream *stream) {
#if LIBAVCODEC_VERSION_INT >= MOVED_SIDE_DATA
    const AVCodecParameters *codec = stream->codecpar;
    for (int i = 0; avcodec_version() >= MOVED_SIDE_DATA && i < codec->nb_coded_side_data; i++)
        if (codec->coded_side_data[i].type == AV_PKT_DATA_DISPLAYMATRIX)
            return as_matrix(codec->coded_side_data[i].data, codec->coded_side_data[i].size);
#endif
#if LIBAVFORMAT_VERSION_MAJOR <= 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    size_t size = 0;
    const uint8_t *data = av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#pragma GCC diagnostic pop
    return as_matrix(data, size);
#else
    return NULL;
#endif
}

/* Returns the EXIF orientation nearest to a display matrix. The matrix maps (x, y) to (m0 x + m3 y,
 * m1 x + m4 y). */
static int orientation_of(const int32_t *matrix) {
    if (!matrix)
        return 1;
    bool transposed = llabs(matrix[1]) > llabs(matrix[0]);
    bool flips_across = matrix[transposed ? 3 : 0] < 0, flips_down = matrix[transposed ? 1 : 4] < 0;
    return (transposed ? 5 : 1) + (flips_down ? 3 - flips_across : flips_across);
}

/* Returns true for the Simple Profile of MPEG-4 Part 2, which has no B-frames. */
static bool is_simple_mpeg4(const AVCodecParameters *codec) {
    static const uint8_t start[] = {0, 0, 1, 0xb0}; /* The profile and level follow this code. */
    bool has_header = codec->extradata_size > 4 && memcmp(codec->extradata, start, 4) == 0;
    return codec->codec_id == AV_CODEC_ID_MPEG4 &&
           (has_header ? codec->extradata[4] >> 4 : codec->profile) == 0;
}

/* Returns true if each packet gives one frame and carries that frame's PTS. */
static bool has_times(const fl_container *container) {
    const AVInputFormat *kind = container->format->iformat;
    const AVCodecParameters *codec = container->stream->codecpar;
    /* MPEG-4 Part 2 with B-frames may pack two frames into a packet, in any container. */
    if (codec->codec_id == AV_CODEC_ID_MPEG4 && !is_simple_mpeg4(codec))
        return false;
    if (container->is_avi)
        return codec->video_delay == 0;
    return !(kind->flags & AVFMT_NOTIMESTAMPS) &&
           !av_match_name(kind->name, "h264,hevc,m4v,mpegvideo");
}

static fl_video_track describe_track(const fl_container *container) {
    const AVStream *stream = container->stream;
    return (fl_video_track){
        .tick = {stream->time_base.num, stream->time_base.den},
        .has_times = has_times(container),
        .has_order = fl_parser_knows(stream->codecpar->codec_id),
        .skips_data = container->is_mp4,
        .orientation = orientation_of(find_display_matrix(stream)),
    };
}

static bool shows_nothing(const AVCodecParameters *codec, const AVPacket *packet) {
    enum { VP8_IS_SHOWN = 0x10, LONGEST_UNCODED_MPEG4 = 7 };
    if (codec->codec_id == AV_CODEC_ID_VP8)
        return !(packet->data[0] & VP8_IS_SHOWN);
    return packet->size <= LONGEST_UNCODED_MPEG4 && is_simple_mpeg4(codec);
}

fl_status fl_container_open(fl_video_host *host, fl_container **out, fl_video_track *track,
                            fl_error *error) {
    fl_container *container = av_mallocz(sizeof *container);
    if (!container)
        return FL_OUT_OF_MEMORY(error);
    container->host = host;
    container->packet = av_packet_alloc();
    const AVInputFormat *kind = NULL;
    fl_status status =
        container->packet ? recognise(container, &kind, error) : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        status = read_header(container, kind, error);
    if (status == FL_OK)
        status = choose_stream(container, error);
    if (status != FL_OK) {
        fl_container_close(container);
        return status;
    }
    *track = describe_track(container);
    *out = container;
    return FL_OK;
}

void fl_container_close(fl_container *container) {
    if (!container)
        return;
    sws_freeContext(container->converter);
    avcodec_free_context(&container->decoder);
    av_parser_close(container->parser);
    avcodec_free_context(&container->parsed);
    av_packet_free(&container->packet);
    avformat_close_input(&container->format);
    if (container->io)
        av_freep((void *)&container->io->buffer);
    avio_context_free(&container->io);
    av_free(container);
}

fl_status fl_container_next_packet(fl_container *container, bool will_decode, fl_packet *out,
                                   fl_error *error) {
    AVPacket *packet = container->packet;
    bool is_vp8 = container->stream->codecpar->codec_id == AV_CODEC_ID_VP8;
    container->skips_data = container->is_mp4 && !will_decode && !is_vp8;
    int code;
    do {
        av_packet_unref(packet);
        container->lacks_data = false;
        code = av_read_frame(container->format, packet);
    } while (code >= 0 && (packet->stream_index != container->stream->index || packet->size == 0));
    container->skips_data = false;
    container->next_entry += container->next_entry >= 0;
    FL_TRY(fl_container_check(container, code == AVERROR_EOF ? 0 : code, "the video is damaged",
                              error));
    if (code < 0)
        return FL_END;
    *out = (fl_packet){
        .pts = container->is_avi ? packet->dts : packet->pts,
        .dts = packet->dts,
        .duration = packet->duration,
        .size = packet->size,
        .is_key = packet->flags & AV_PKT_FLAG_KEY,
        .is_hidden = packet->flags & AV_PKT_FLAG_DISCARD ||
                     shows_nothing(container->stream->codecpar, packet),
    };
    return FL_OK;
}

fl_status fl_container_fill_packet(fl_container *container, fl_error *error) {
    const AVPacket *packet = container->packet;
    fl_video_host *host = container->host;
    if (container->lacks_data && packet->pos >= 0 && packet->pos <= host->size - packet->size)
        container->lacks_data = !host->read(host, packet->pos, packet->data, (size_t)packet->size);
    return fl_container_check(container, container->lacks_data ? AVERROR_INVALIDDATA : 0,
                              "the video is damaged", error);
}

bool fl_container_seek(fl_container *container, int64_t time) {
    container->next_entry = -1;
    return av_seek_frame(container->format, container->stream->index, time, AVSEEK_FLAG_BACKWARD) >=
           0;
}
