/* Renders random wide canvases in both layouts. Arrays are allocated exactly and are not aligned,
 * so that the sanitizers see any stray access. */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "image/canvas/canvas.h"
#include "support.h"

typedef struct picture {
    fl_dtype dtype;
    int64_t width, height, channels;
} picture;

static size_t size_of(picture shape) {
    return (size_t)(shape.width * shape.height * shape.channels * fl_dtype_size(shape.dtype));
}

static void *move_channels_last(const uint8_t *planes, picture shape, size_t offset) {
    uint8_t *out = malloc(size_of(shape) + offset);
    REQUIRE(out);
    int64_t size = fl_dtype_size(shape.dtype), pixels = shape.width * shape.height;
    for (int64_t i = 0; i < pixels * shape.channels; i++)
        memcpy(out + offset + i * size,
               planes + (i % shape.channels * pixels + i / shape.channels) * size, (size_t)size);
    return out;
}

static void move_at_random(fl_canvas *canvas, fl_random *random) {
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    int64_t x = fl_random_below(random, width), y = fl_random_below(random, height);
    int64_t kind = fl_random_below(random, 4), side = fl_random_below(random, 40) + 1;
    fl_padding border = {x % 3, y % 3, side % 3, 1, (fl_pad_mode)kind, {.all = 7}};
    switch (fl_random_below(random, 4)) {
    case 0: fl_canvas_crop(canvas, (fl_region){x / 2, y / 2, width - x, height - y}); break;
    case 1: fl_canvas_flip(canvas, (fl_direction)(kind % 2)); break;
    case 2: OK(fl_canvas_resize(canvas, side, 2 * y + 1, (fl_filter)kind, &last_error)); break;
    default: OK(fl_canvas_pad(canvas, &border, &last_error)); break;
    }
}

/* `shape` is that of the source on entry, and that of the result afterwards. */
static uint8_t *render(const uint8_t *data, picture *shape, bool channels_last, fl_random random) {
    fl_image image = fl_image_from_array(data, shape->dtype, shape->width, shape->height,
                                         (int)shape->channels, channels_last);
    image.is_raw = true;
    image.orientation = (int)fl_random_below(&random, 8) + 1;
    fl_canvas canvas;
    fl_canvas_init(&canvas, &image, NULL);
    for (int64_t moves = fl_random_below(&random, 5); moves > 0; moves--)
        move_at_random(&canvas, &random);
    shape->width = fl_canvas_length(&canvas, FL_ACROSS);
    shape->height = fl_canvas_length(&canvas, FL_DOWN);
    uint8_t *out = malloc(size_of(*shape));
    REQUIRE(out);
    canvas.format.channels_last = channels_last;
    OK(fl_canvas_render(&canvas, &canvas.format, out, &last_error));
    fl_canvas_free(&canvas);
    return out;
}

static void both_layouts_give_the_same_bits(void **state) {
    static const fl_dtype dtypes[] = {FL_UINT8, FL_UINT16, FL_FLOAT32};
    fl_random random = {1};
    for (int round = 0; round < 1500; round++) {
        picture first = {dtypes[round % 3], fl_random_below(&random, 30) + 1,
                         fl_random_below(&random, 30) + 1, fl_random_below(&random, 6) + 1};
        picture last = first;
        uint8_t *planes = malloc(size_of(first) + 1);
        REQUIRE(planes);
        /* Without this bit no float is a NaN, which a copy and a sum may give different bits. */
        for (size_t i = 0; i <= size_of(first); i++)
            planes[i] = (uint8_t)fl_random_bits(&random) & 0xbf;
        uint8_t *interleaved = move_channels_last(planes + 1, first, 1);
        uint8_t *made_first = render(planes + 1, &first, false, random);
        uint8_t *made_last = render(interleaved + 1, &last, true, random);
        uint8_t *expected = move_channels_last(made_first, first, 0);
        assert_memory_equal(made_last, expected, size_of(last));
        free(planes);
        free(interleaved);
        free(made_first);
        free(made_last);
        free(expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_layouts_give_the_same_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
