#include "passes/shapes/headers.h"

#include <stdlib.h>

#include "base/machine.h"
#include "base/threads/lock.h"
#include "base/threads/parallel.h"
#include "sources/files/files.h"
#include "steps/image/shape.h"

/* Most JPEGs begin their pixels within the first read. A camera's metadata may need a second. */
#define FIRST_READ (32 * FL_KIB)
enum { READ_GROWTH = 8 };
/* Rows are measured in waves of this many, so that the results take little memory. */
enum { ROWS_IN_WAVE = 1 << 14 };

/* ---- The plan */

static bool ends_in_image_chain(const fl_plan *plan, const fl_route *route) {
    if (fl_route_length(route) == 0)
        return false;
    const fl_operation *last = fl_route_operation(route, fl_route_length(route) - 1);
    const char *family = last->traits->runs_chain_of;
    return family && strcmp(family, FL_IMAGE_FAMILY) == 0 &&
           fl_plan_bound(plan, last->outputs, 0) == 0;
}

fl_status fl_plan_image_shapes(const fl_plan *plan, const fl_plan **out, fl_error *error) {
    /* A step that can run a chain may give plain arrays when no image step follows it. */
    if (fl_schema_type(&plan->outputs, 0)->layout == FL_LAYOUT_UNKNOWN)
        return FL_DECLINED;
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++)
        if (!ends_in_image_chain(plan, fl_plan_route(plan, leaf)))
            return FL_DECLINED;
    const char *column = fl_schema_name(&plan->outputs, 0);
    fl_plan_options options = {.columns = {&column, 1}, .visits_ids = true};
    fl_step *step;
    FL_TRY(fl_shape_step_create(&step, error));
    fl_dataset *shapes = NULL;
    fl_status status =
        fl_dataset_apply(plan->dataset, step, options.columns, column, &shapes, error);
    if (status == FL_OK)
        status = fl_plan_create(shapes, &options, out, error);
    fl_dataset_release(shapes);
    fl_step_release(step);
    return status;
}

/* Returns the column of the route's source that holds the images, or FL_NONE if anything but one
 * chain of image steps is done to them. */
static int find_image_column(const fl_plan *plan, const fl_route *route) {
    const fl_operation *chain = fl_route_operation(route, 0);
    if (fl_route_length(route) > 1 || chain->inputs.count != 1 ||
        !fl_image_class_of(fl_operation_step(chain)) || !route->source->class->locate_value)
        return FL_NONE;
    for (int column = 0; column < route->columns.count; column++)
        if (fl_plan_bound(plan, route->columns, column) == fl_plan_bound(plan, chain->inputs, 0))
            return column;
    return FL_NONE;
}

/* ---- One image */

typedef struct measured_row {
    int64_t shape[FL_MAX_DIMS];
    bool is_bad;
} measured_row;

typedef struct header_pass {
    const fl_measuring *request;
    const fl_plan *plan;
    int64_t threads;
    /* The threads share this many bytes equally. An image that is larger than one share is read by
     * the thread that holds `large_turn`, which may take as many bytes again. */
    int64_t memory;
    fl_lock large_turn;
    atomic_long done;

    int64_t first_id;   /* The first id of the current wave. */
    measured_row *wave; /* Each thread writes only its own rows. */
} header_pass;

/* Given the start of a file, returns how many bytes of it are needed to know its image's size and
 * orientation. Only a JPEG is sure to have both before its pixels. The last two bytes of a JPEG's
 * start are overwritten with the mark that ends an image, so that the start can be opened. */
static int64_t find_needed_size(fl_buffer *start, int64_t file_size) {
    static const uint8_t start_mark[] = {0xff, 0xd8}, end_mark[] = {0xff, 0xd9};
    int64_t size = (int64_t)start->size;
    if (size == file_size || memcmp(start->data, start_mark, sizeof start_mark) != 0)
        return file_size;
    memcpy(start->data + start->size - sizeof end_mark, end_mark, sizeof end_mark);
    fl_image image;
    bool has_header = fl_image_open(&image, start->data, start->size, NULL) == FL_OK;
    return has_header ? size : fl_min(size * READ_GROWTH, file_size);
}

/* Puts enough of the image into the only row of `input`. */
static fl_status read_start(const fl_source *source, fl_range range, fl_column *input,
                            fl_error *error) {
    char path[PATH_MAX];
    fl_object object = source->class->locate(source, range.object, path);
    for (int64_t size = -1, needed = fl_min(range.length, FIRST_READ); size != needed;) {
        size = needed;
        fl_column_clear(input, 0);
        fl_buffer *start;
        FL_TRY(fl_storage_read_buffer(source->storage, object, range.offset, size, &start, error));
        fl_column_share(input, 0, start, start->data, start->size);
        needed = find_needed_size(start, range.length);
        fl_buffer_release(start);
    }
    return FL_OK;
}

static fl_status run_chain(const header_pass *self, const fl_operation *chain, fl_column *input,
                           int64_t *shape, fl_error *error) {
    fl_column result, *output = &result;
    FL_TRY(fl_column_init(output, fl_schema_type(&self->plan->outputs, 0), 1, true, NULL, error));
    fl_step_work work = {.count = 1,
                         .slots = &(int64_t){0},
                         .keys = &(uint64_t){0},
                         .inputs = &input,
                         .input_count = 1,
                         .outputs = &output,
                         .chain = chain->chain.data,
                         .chain_length = (int)FL_VECTOR_COUNT(&chain->chain, fl_placed_step)};
    fl_status status = fl_operation_step(chain)->class->run(fl_operation_step(chain), &work, error);
    if (status == FL_OK)
        memcpy(shape, fl_column_slot(output, 0), (size_t)output->row_bytes);
    fl_column_free(output);
    return status;
}

static fl_status measure_image(const header_pass *self, const fl_route *route, fl_range range,
                               int64_t *shape, fl_error *error) {
    fl_column input;
    FL_TRY(fl_column_init(&input, &(fl_type){.dtype = FL_BYTES}, 1, false, NULL, error));
    fl_status status =
        range.object == FL_NO_OBJECT ? FL_OK : read_start(route->source, range, &input, error);
    if (status == FL_OK)
        status = run_chain(self, fl_route_operation(route, 0), &input, shape, error);
    fl_column_free(&input);
    return status;
}

static void name_row(const fl_source *source, int64_t row, int64_t id, fl_error *error) {
    char place[PATH_MAX];
    source->class->describe(source, row, place, sizeof place);
    fl_error_prefix(error, "%s (row %lld)", place, (long long)id);
}

static fl_status measure_row(void *context, int64_t index, fl_error *error) {
    header_pass *self = context;
    int64_t id = self->first_id + index;
    fl_location at = fl_dataset_locate(self->plan->dataset, id, FL_MAX_DEPTH);
    const fl_route *route = fl_plan_route(self->plan, at.leaf);
    const fl_source *source = route->source;
    fl_range range;
    if (!source->class->locate_value(source, find_image_column(self->plan, route), at.row,
                                     &range) ||
        range.length > self->memory)
        return FL_FAIL(error, FL_DECLINED, "the image must be read by a scan");
    bool is_large = range.length > self->memory / self->threads;
    if (is_large)
        fl_lock_acquire(&self->large_turn);
    fl_status status = measure_image(self, route, range, self->wave[index].shape, error);
    if (is_large)
        fl_lock_release(&self->large_turn);
    atomic_fetch_add(&self->done, 1);
    bool is_bad = self->wave[index].is_bad = status != FL_OK && fl_is_fault_of_row(status);
    if (status == FL_OK || (is_bad && self->request->accepts_bad_rows))
        return FL_OK;
    name_row(source, at.row, id, error);
    error->row = is_bad ? id : -1;
    return status;
}

/* ---- All of them */

static fl_status measure_wave(header_pass *self, fl_span ids, fl_error *error) {
    self->first_id = ids.start;
    fl_parallel work = {.doing = "Measuring",
                        .count = ids.length,
                        .threads = self->threads,
                        .run = measure_row,
                        .context = self,
                        .done = &self->done,
                        .total = self->plan->dataset->ids};
    return fl_parallel_run(&work, error);
}

/* A bad row is given the shape of the next good row, or else of the last. Returns FL_DECLINED if
 * every row is bad, so that a scan reports why. */
static fl_status measure_all(header_pass *self, fl_shapes_builder *builder, fl_error *error) {
    int64_t ids = self->plan->dataset->ids, added = 0;
    measured_row last_good = {.is_bad = true};
    for (int64_t first = 0; first < ids; first += ROWS_IN_WAVE) {
        int64_t count = fl_min(ids - first, ROWS_IN_WAVE);
        FL_TRY(measure_wave(self, (fl_span){first, count}, error));
        for (int64_t i = 0; i < count; i++) {
            if (self->wave[i].is_bad)
                continue;
            last_good = self->wave[i];
            for (; added <= first + i; added++)
                fl_shapes_builder_add(builder, last_good.shape);
        }
    }
    if (last_good.is_bad)
        return FL_DECLINED;
    for (; added < ids; added++)
        fl_shapes_builder_add(builder, last_good.shape);
    return FL_OK;
}

static fl_status prepare_sources(const fl_plan *plan, fl_error *error) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        if (find_image_column(plan, route) == FL_NONE)
            return FL_DECLINED;
        if (route->source->class->warm_up)
            FL_TRY(route->source->class->warm_up(route->source, error));
    }
    return FL_OK;
}

fl_status fl_read_image_headers(const fl_measuring *request, const fl_plan *plan,
                                fl_vector *storage, fl_error *error) {
    FL_TRY(prepare_sources(plan, error));
    int64_t memory = request->memory_limit ? request->memory_limit : fl_machine_memory() / 2;
    header_pass self = {.request = request,
                        .plan = plan,
                        .threads = fl_opening_threads(plan->is_remote),
                        .memory = memory / 2};
    fl_lock_init(&self.large_turn);
    self.wave = calloc((size_t)fl_min(plan->dataset->ids, ROWS_IN_WAVE), sizeof *self.wave);
    fl_shapes_builder builder = {.ndim = (int)fl_schema_type(&plan->outputs, 0)->shape[0]};
    fl_status status = self.wave ? measure_all(&self, &builder, error) : FL_OUT_OF_MEMORY(error);
    free(self.wave);
    fl_lock_destroy(&self.large_turn);
    return fl_shapes_builder_finish(&builder, status, storage, error);
}
