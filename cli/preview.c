/* feedline preview: writes one batch of transformed images as a contact sheet, with any
 * annotations drawn on them. */
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { GAP = 4, CHANNELS = 3 };

typedef struct grid {
    size_t tiles, side, columns, width, height;
} grid;

static grid lay_out(size_t tiles, size_t side) {
    size_t columns = (size_t)ceil(sqrt(2.0 * (double)tiles));
    columns = columns < tiles ? columns : tiles;
    size_t rows = (tiles + columns - 1) / columns;
    return (grid){.tiles = tiles,
                  .side = side,
                  .columns = columns,
                  .width = columns * (side + GAP) + GAP,
                  .height = rows * (side + GAP) + GAP};
}

static fl_status write_sheet(const uint8_t *tiles, grid layout, const char *path, fl_error *error) {
    size_t stride = layout.width * CHANNELS, tile_stride = layout.side * CHANNELS;
    uint8_t *sheet = malloc(stride * layout.height);
    if (!sheet)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    memset(sheet, 255, stride * layout.height);
    for (size_t tile = 0; tile < layout.tiles; tile++) {
        size_t left = GAP + tile % layout.columns * (layout.side + GAP);
        size_t top = GAP + tile / layout.columns * (layout.side + GAP);
        for (size_t y = 0; y < layout.side; y++, tiles += tile_stride)
            memcpy(sheet + (top + y) * stride + left * CHANNELS, tiles, tile_stride);
    }
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)layout.width,
                       .height = (png_uint_32)layout.height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    bool written = png_image_write_to_file(&image, path, 0, sheet, 0, NULL);
    free(sheet);
    return written ? FL_OK
                   : fail(error, FL_ERROR_IO, "%s: cannot write it: %s", path, image.message);
}

static json_t *name_class(const int64_t *label, fl_names classes) {
    return label && (uint64_t)*label < classes.count ? json_text(classes.items[*label])
                                                     : json_null();
}

static json_t *list_objects(const fl_batch *batch, int64_t row, fl_names classes) {
    fl_array labels = value_of(batch, "labels", row), boxes = value_of(batch, "boxes", row);
    json_t *objects = json_array();
    for (int64_t i = 0; i < labels.shape[0]; i++) {
        const int64_t *label = (const int64_t *)labels.data + i;
        colour paint = colour_of_class(*label);
        json_array_append_new(objects,
                              json_pack("{s:I, s:o, s:o, s:[iii]}", "label", (json_int_t)*label,
                                        "class", name_class(label, classes), "box",
                                        json_box((const float *)boxes.data + i * 4), "colour",
                                        paint.levels[0], paint.levels[1], paint.levels[2]));
    }
    return objects;
}

static json_t *list_tiles(const fl_batch *batch, fl_names classes, bool has_objects) {
    json_t *tiles = json_array();
    for (int64_t row = 0; row < fl_batch_rows(batch); row++) {
        char *path = copy_path(batch, row);
        json_t *content = has_objects ? list_objects(batch, row, classes)
                                      : name_class(value_of(batch, "label", row).data, classes);
        json_array_append_new(tiles, json_pack("{s:o, s:o}", "path", json_text(path ? path : ""),
                                               has_objects ? "objects" : "class", content));
        free(path);
    }
    return tiles;
}

static fl_status show_batch(const fl_batch *batch, fl_names classes, const settings *given,
                            fl_error *error) {
    for (int64_t row = 0; reads_annotations(given) && row < fl_batch_rows(batch); row++)
        draw_annotations(batch, row);
    fl_array images = {0};
    fl_batch_array(batch, fl_batch_find(batch, "image"), &images);
    grid layout = lay_out((size_t)fl_batch_rows(batch), (size_t)given->size);
    TRY(write_sheet(images.data, layout, given->output, error));
    if (given->json)
        return print_json(json_pack("{s:o, s:I, s:o}", "output", json_text(given->output),
                                    "columns", (json_int_t)layout.columns, "images",
                                    list_tiles(batch, classes, reads_annotations(given))),
                          error);
    printf("Wrote %zu images to ", layout.tiles);
    print_text(stdout, given->output);
    putchar('\n');
    return FL_OK;
}

static fl_status preview(fl_dataset *dataset, const settings *given, fl_error *error) {
    fl_dataset *images;
    TRY(add_transform(dataset, given, "ChannelsLast", NULL, &images, error));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = given->count;
    options.shuffle = FL_SHUFFLE_AUTO;
    options.monitor = terminal_monitor;
    options.seed = (uint64_t)given->seed;
    options.shard = false;
    options.prefetch = 1;
    fl_loader *loader = NULL;
    fl_iterator *iterator = NULL;
    fl_batch *batch = NULL;
    fl_status status = fl_loader_create(images, &options, &loader, error);
    if (status == FL_OK)
        status = fl_loader_iterate(loader, &iterator, error);
    if (status == FL_OK)
        status = next_batch(loader, iterator, &batch, error);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    if (status == FL_OK)
        status = show_batch(batch, fl_dataset_classes(dataset), given, error);
    fl_batch_release(batch);
    fl_dataset_release(images);
    return status;
}

fl_status run_preview(fl_dataset *dataset, const settings *given, fl_error *error) {
    const char *dot = strrchr(given->output, '.');
    if (!dot || strcasecmp(dot, ".png") != 0)
        return fail(error, FL_ERROR_ARGUMENT, "the sheet is a PNG, so its name must end in .png");
    fl_status status = preview(dataset, given, error);
    if (status != FL_ERROR_DATA || strcmp(given->format, "yolo") != 0 ||
        given->annotations.keypoints != FL_AUTO)
        return status;
    /* A YOLO line that has no polygon can give only its box. */
    fl_dataset *boxes;
    TRY(fl_dataset_drop(dataset, (fl_names){(const char *[]){"masks"}, 1}, &boxes, error));
    status = preview(boxes, given, error);
    fl_dataset_release(boxes);
    return status;
}
