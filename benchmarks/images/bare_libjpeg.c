/* The floor of a loader that stands on libjpeg-turbo: it decodes a RandomResizedCrop of each file,
 * from memory, and does nothing with it.
 *
 * Usage: bare_libjpeg SECONDS FILE... Prints images/s. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include <jpeglib.h>

typedef struct file {
    unsigned char *data;
    size_t size;
} file;

static void need(int is_so) {
    if (!is_so)
        abort();
}

static file read_file(const char *path) {
    FILE *stream = fopen(path, "rb");
    struct stat facts;
    need(stream && fstat(fileno(stream), &facts) == 0);
    file read = {malloc((size_t)facts.st_size), (size_t)facts.st_size};
    need(read.data && fread(read.data, 1, read.size, stream) == read.size && fclose(stream) == 0);
    return read;
}

static void draw_size(JDIMENSION *width, JDIMENSION *height) {
    for (int attempt = 0; attempt < 10; attempt++) {
        double area = (double)*width * *height * (0.08 + 0.92 * drand48());
        double shape = pow(4.0 / 3, 2 * drand48() - 1);
        double across = round(sqrt(area * shape)), down = round(sqrt(area / shape));
        if (across >= 1 && across <= *width && down >= 1 && down <= *height) {
            *width = (JDIMENSION)across;
            *height = (JDIMENSION)down;
            return;
        }
    }
    *width = *height = *width < *height ? *width : *height;
}

static void decode_crop(struct jpeg_decompress_struct *jpeg, file file) {
    static JSAMPLE pixels[4][3 * JPEG_MAX_DIMENSION];
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_read_header(jpeg, TRUE);
    jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    JDIMENSION width = jpeg->output_width, height = jpeg->output_height;
    draw_size(&width, &height);
    JDIMENSION x = (JDIMENSION)(drand48() * (jpeg->output_width - width + 1));
    JDIMENSION y = (JDIMENSION)(drand48() * (jpeg->output_height - height + 1));
    jpeg_crop_scanline(jpeg, &x, &width);
    jpeg_skip_scanlines(jpeg, y);
    while (jpeg->output_scanline < y + height)
        jpeg_read_scanlines(jpeg, (JSAMPROW[]){pixels[0], pixels[1], pixels[2], pixels[3]}, 4);
    jpeg_abort_decompress(jpeg);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **words) {
    static file files[10000];
    need(count > 2 && count - 2 <= 10000);
    for (int i = 2; i < count; i++)
        files[i - 2] = read_file(words[i]);
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    int images = 0;
    double start = now();
    for (double seconds = strtod(words[1], NULL); now() - start < seconds; images++)
        decode_crop(&jpeg, files[images % (count - 2)]);
    printf("%f\n", images / (now() - start));
    return 0;
}
