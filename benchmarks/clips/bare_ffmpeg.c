/* The floor for a video loader: FFmpeg opens each file, seeks, decodes the frames of a clip, and
 * does nothing with them. Like Feedline it skips the unreferenced frames on the way. The videos
 * must have one stream, at a constant rate.
 *
 * Usage: bare_ffmpeg JOBS FRAMES, where each line of JOBS is a start and a path. Prints clips/s. */
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/time.h>

static void need(int is_so) {
    if (!is_so)
        abort();
}

static void decode_clip(AVFormatContext *format, AVCodecContext *decoder, int64_t start,
                        int64_t frames) {
    const AVStream *stream = format->streams[0];
    int64_t step = stream->duration / stream->nb_frames, first = start * step;
    need(av_seek_frame(format, 0, first, AVSEEK_FLAG_BACKWARD) >= 0);
    AVPacket *packet = av_packet_alloc();
    AVFrame *frame = av_frame_alloc();
    while (frames > 0) {
        int code = avcodec_receive_frame(decoder, frame);
        need(code >= 0 || code == AVERROR(EAGAIN));
        if (code >= 0) {
            frames -= frame->pts >= first;
            continue;
        }
        int has_packet = av_read_frame(format, packet) >= 0;
        decoder->skip_frame =
            has_packet && packet->pts < first ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
        need(avcodec_send_packet(decoder, has_packet ? packet : NULL) >= 0);
        av_packet_unref(packet);
    }
    av_frame_free(&frame);
    av_packet_free(&packet);
}

static void decode_file(const char *path, int64_t start, int64_t frames) {
    AVFormatContext *format = NULL;
    need(avformat_open_input(&format, path, NULL, NULL) >= 0);
    const AVCodecParameters *parameters = format->streams[0]->codecpar;
    const AVCodec *codec = avcodec_find_decoder(parameters->codec_id);
    AVCodecContext *decoder = avcodec_alloc_context3(codec);
    need(decoder && avcodec_parameters_to_context(decoder, parameters) >= 0 &&
         avcodec_open2(decoder, codec, NULL) >= 0);
    decode_clip(format, decoder, start, frames);
    avcodec_free_context(&decoder);
    avformat_close_input(&format);
}

int main(int count, char **words) {
    need(count == 3);
    FILE *jobs = fopen(words[1], "r");
    need(jobs != NULL);
    int64_t began = av_gettime_relative(), clips = 0;
    for (char line[4200], *path; fscanf(jobs, " %4199[^\n]", line) == 1; clips++) {
        int64_t start = strtoll(line, &path, 10);
        decode_file(path + 1, start, strtoll(words[2], NULL, 10));
    }
    printf("%f\n", 1e6 * (double)clips / (double)(av_gettime_relative() - began));
    return fclose(jobs);
}
