/* transform() with annotations. It adds these nodes to the dataset:
 *
 * 1. A step that measures what the image steps will do to each row, into a column of its own.
 * 2. The image steps, just as a transform without annotations adds them.
 * 3. A follower for each annotation, which replays the measurements on it.
 * 4. A projection that drops the measurements.
 *
 * So the planner leaves out whichever annotations are not wanted, and never decodes an image whose
 * boxes alone are wanted. */
#include "dataset/alternatives.h"
#include "dataset/annotations/history.h"
#include "dataset/annotations/request.h"
#include "steps/annotations/convert_boxes.h"

static const char *const measurements = "(measurements)";

typedef struct builder {
    const fl_annotation_request *request;
    fl_dataset *dataset;  /* The result so far. */
    const char *image;    /* The column that holds the image so far. */
    const char *target;   /* The column that image steps write. */
    fl_box_format format; /* The format of the boxes that are given. */
    fl_follower common;   /* What all the followers share. */
} builder;

/* Puts a node on the dataset. Releases the step, even on failure. */
static fl_status add_own_step(builder *self, fl_step *step, fl_names reads, const char *into,
                              fl_error *error) {
    fl_dataset *before = self->dataset;
    fl_status status = fl_dataset_apply(before, step, reads, into, &self->dataset, error);
    fl_step_release(step);
    if (status == FL_OK)
        fl_dataset_release(before);
    return status;
}

static fl_status add_image_step(builder *self, fl_step *step, fl_error *error) {
    fl_dataset *before = self->dataset;
    FL_TRY(
        fl_dataset_add_column_step(before, self->image, step, self->target, &self->dataset, error));
    fl_dataset_release(before);
    self->image = self->target;
    return FL_OK;
}

/* Adds a step that reads the image, and then the boxes if there are any. */
static fl_status add_reader_of_both(builder *self, fl_step *step, const char *into,
                                    fl_error *error) {
    const char *reads[] = {fl_schema_find_bytes(&self->dataset->schema, self->image),
                           self->request->columns[FL_FOLLOW_BOXES]};
    return add_own_step(self, step, (fl_names){reads, reads[1] ? 2 : 1}, into, error);
}

/* ---- Checks */

static fl_status claim_name(fl_strings *used, const char *name, fl_error *error) {
    if (!name)
        return FL_OK;
    if (fl_strings_find(used, name) >= 0)
        return FL_REFUSE(error, "column \"%s\" is named twice in this transform", name);
    return fl_strings_add(used, name, error);
}

static fl_status claim_names(const fl_annotation_request *request, fl_strings *used,
                             fl_error *error) {
    if (fl_names_find(request->masks, request->image) >= 0)
        return FL_REFUSE(error, "\"%s\" cannot be its own mask", request->image);
    FL_TRY(claim_name(used, request->image, error));
    FL_TRY(claim_name(used, request->into, error));
    for (int kind = 0; kind < FL_FOLLOWER_KINDS; kind++)
        FL_TRY(claim_name(used, request->columns[kind], error));
    for (size_t i = 0; i < request->masks.count; i++)
        FL_TRY(claim_name(used, request->masks.items[i], error));
    for (size_t i = 0; i < request->labels.count; i++)
        FL_TRY(claim_name(used, request->labels.items[i], error));
    return FL_OK;
}

/* A step that sees whole batches may move pixels from one row to another. */
static fl_status refuse_batch_steps(fl_step *const *steps, size_t count, fl_error *error) {
    for (size_t i = 0; i < count; i++)
        if (steps[i]->traits.scope == FL_SCOPE_BATCH)
            return FL_REFUSE(error,
                             "annotations cannot follow %s, which mixes rows; put it in a "
                             "transform without them",
                             steps[i]->class->name);
    return FL_OK;
}

static fl_status check_names(const builder *self, fl_error *error) {
    fl_strings used = {0};
    fl_status status = claim_names(self->request, &used, error);
    if (status == FL_OK && (fl_strings_find(&used, measurements) >= 0 ||
                            fl_schema_find(&self->dataset->schema, measurements) >= 0))
        status = FL_REFUSE(error, "transform needs the name \"%s\" for itself; rename that column",
                           measurements);
    fl_strings_free(&used);
    return status;
}

/* Notes what the steps mean for the boxes. */
static fl_status study_steps(builder *self, fl_step *const *steps, size_t count, fl_error *error) {
    self->common.box_format = self->format;
    for (size_t i = 0; i < count; i++) {
        const fl_step *step = steps[i];
        if (!fl_step_class_is_in(step->class, FL_IMAGE_FAMILY))
            return FL_REFUSE(error, "put %s before the image steps", step->class->name);
        if (step->traits.needs_boxes && !self->request->columns[FL_FOLLOW_BOXES])
            return FL_REFUSE_WITHOUT_BOXES(step, error);
        self->common.moves += step->traits.moves_pixels;
        self->common.drops_boxes |= step->traits.drops_boxes;
        self->common.flips_without_pairs |= step->traits.flips && !self->request->has_pairs;
        if (fl_box_conversion_of(step))
            self->common.box_format = *fl_box_conversion_of(step);
    }
    return FL_OK;
}

static fl_status study_boxes(builder *self, fl_error *error) {
    const char *name = self->request->columns[FL_FOLLOW_BOXES];
    self->common.objects = FL_NO_OBJECTS;
    if (!name)
        return FL_OK;
    int column;
    FL_TRY(fl_schema_require(&self->dataset->schema, name, &column, error));
    self->common.objects = fl_objects_in_type(fl_schema_type(&self->dataset->schema, column));
    if (self->request->box_format == FL_UNNAMED_FORMAT)
        return fl_dataset_box_format(self->dataset, name, &self->format, error);
    self->format = (fl_box_format)self->request->box_format;
    return FL_OK;
}

/* ---- The image */

/* Returns how many steps there are up to the last that chooses its pixels by the boxes. */
static size_t count_steps_with_boxes(fl_step *const *steps, size_t count) {
    while (count > 0 && (!steps[count - 1]->traits.needs_boxes ||
                         fl_image_class_of(steps[count - 1])->changes_only_boxes))
        count--;
    return count;
}

/* The image needs a step that changes only boxes if, and only if, a later step looks at them. */
static fl_status add_image_steps(builder *self, fl_step *const *steps, size_t count,
                                 fl_error *error) {
    size_t with_boxes = count_steps_with_boxes(steps, count);
    if (with_boxes > 0) {
        fl_step *head;
        FL_TRY(fl_with_boxes_create(self->format, &head, error));
        FL_TRY(add_reader_of_both(self, head, self->target, error));
        self->image = self->target;
    }
    for (size_t i = 0; i < count; i++)
        if (!fl_image_class_of(steps[i])->changes_only_boxes ||
            (i < with_boxes && !fl_box_conversion_of(steps[i])))
            FL_TRY(add_image_step(self, steps[i], error));
    if (self->request->into && self->image != self->target)
        return FL_REFUSE(error, "into needs a step that changes the image");
    return FL_OK;
}

static void note_image_size(builder *self) {
    const fl_schema *schema = &self->dataset->schema;
    const fl_type *type = fl_schema_type(schema, fl_schema_find(schema, self->target));
    fl_image_type image = {.width = FL_UNEVEN, .height = FL_UNEVEN};
    if (type->ndim >= 2)
        image = fl_name_dimensions(type, type->shape);
    self->common.size[FL_ACROSS] = image.width;
    self->common.size[FL_DOWN] = image.height;
    self->common.frames = image.frames;
}

/* ---- The annotations */

/* With `into`, an annotation's result is called INTO.NAME. */
static fl_status add_follower(builder *self, const fl_follower *follower, fl_error *error) {
    const char *name = follower->name, *into = self->request->into;
    bool reports = follower->kind >= FL_REPORT_ORIGINAL_SIZE;
    if (follower->kind == FL_FOLLOW_MASK && !into)
        FL_TRY(fl_dataset_unwrap_struct(&self->dataset, name, error));
    const char *reads[] = {fl_schema_find_bytes(&self->dataset->schema, name), measurements};
    fl_vector result = {0};
    if (into && !reports)
        fl_vector_print(&result, "%s.", into);
    fl_vector_print(&result, "%s", name);
    fl_step *step;
    fl_status status = fl_vector_check(&result, error);
    if (status == FL_OK)
        status = fl_follower_step_create(follower, &step, error);
    if (status == FL_OK)
        status = add_own_step(self, step, reports ? (fl_names){reads + 1, 1} : (fl_names){reads, 2},
                              result.data, error);
    fl_vector_free(&result);
    return status;
}

static fl_follower follower_of(const builder *self, fl_follower_kind kind, const char *name) {
    fl_follower follower = self->common;
    follower.kind = kind;
    follower.name = name;
    return follower;
}

static fl_status add_followers(builder *self, fl_error *error) {
    const fl_annotation_request *request = self->request;
    for (int kind = 0; kind < FL_FOLLOWER_KINDS; kind++) {
        fl_follower follower = follower_of(self, (fl_follower_kind)kind, request->columns[kind]);
        if (follower.name)
            FL_TRY(add_follower(self, &follower, error));
    }
    for (size_t i = 0; i < request->labels.count; i++) {
        fl_follower follower = follower_of(self, FL_FOLLOW_LABELS, request->labels.items[i]);
        FL_TRY(add_follower(self, &follower, error));
    }
    for (size_t i = 0; i < request->masks.count; i++) {
        fl_follower follower = follower_of(self, FL_FOLLOW_MASK, request->masks.items[i]);
        follower.mask_fill = ((const double *)request->mask_fills.data)[i];
        FL_TRY(add_follower(self, &follower, error));
    }
    return FL_OK;
}

static fl_status build(builder *self, fl_step *const *steps, size_t count, fl_error *error) {
    FL_TRY(check_names(self, error));
    FL_TRY(refuse_batch_steps(steps, count, error));
    if (!self->request->into)
        FL_TRY(fl_dataset_unwrap_struct(&self->dataset, self->image, error));
    /* Steps such as Download and DecodeVideo make the image that is then measured. */
    for (; count > 0 && !fl_image_class_of(*steps); steps++, count--)
        FL_TRY(add_image_step(self, *steps, error));
    FL_TRY(study_boxes(self, error));
    FL_TRY(study_steps(self, steps, count, error));
    fl_step *measure;
    FL_TRY(fl_measure_step_create(steps, count, self->format, &measure, error));
    FL_TRY(add_reader_of_both(self, measure, measurements, error));
    FL_TRY(add_image_steps(self, steps, count, error));
    note_image_size(self);
    FL_TRY(add_followers(self, error));
    return fl_dataset_drop_in_place(&self->dataset, (fl_names){&measurements, 1}, error);
}

static fl_status transform(fl_dataset *dataset, const fl_annotation_request *request,
                           fl_step *const *steps, size_t count, fl_dataset **out, fl_error *error) {
    builder self = {.request = request,
                    .dataset = fl_dataset_retain(dataset),
                    .image = request->image,
                    .target = request->into ? request->into : request->image,
                    .common = {.mask_dtype = request->mask_dtype,
                               .pairs = request->pairs.data,
                               .pair_count = FL_VECTOR_COUNT(&request->pairs, int64_t) / 2}};
    fl_status status = build(&self, steps, count, error);
    if (status == FL_OK)
        *out = self.dataset;
    else
        fl_dataset_release(self.dataset);
    return status;
}

fl_status fl_dataset_transform_annotated(fl_dataset *dataset, const char *column,
                                         fl_step *const *steps, size_t count, const char *arguments,
                                         fl_dataset **out, fl_error *error) {
    fl_arguments parsed;
    fl_annotation_request request = {0};
    fl_status status =
        fl_arguments_open_raw(&parsed, arguments ? arguments : "{}", "transform", error);
    if (status == FL_OK)
        status = fl_annotation_request_read(&request, column, &parsed, error);
    if (status == FL_OK && request.into && strcmp(request.into, column) == 0)
        request.into = NULL;
    if (status == FL_OK)
        status = transform(dataset, &request, steps, count, out, error);
    fl_annotation_request_free(&request);
    fl_arguments_free(&parsed);
    return status;
}

fl_status fl_dataset_transform_with_mask(fl_dataset *dataset, const char *column, const char *mask,
                                         fl_step *const *steps, size_t count, int64_t fill,
                                         fl_dataset **out, fl_error *error) {
    fl_annotation_request request = {
        .image = column,
        .masks = {&mask, 1},
        .mask_fills = {.data = &(double){(double)fill}, .size = sizeof(double)},
        .mask_dtype = FL_OWN_DTYPE,
        .box_format = FL_UNNAMED_FORMAT};
    return transform(dataset, &request, steps, count, out, error);
}
