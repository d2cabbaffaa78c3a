#include "passes/pack/input.h"

#include <stdlib.h>

#include "kernels/cast.h"
#include "passes/kept/steps.h"

/* Rows are read in small groups, which lets their bookkeeping lie on the stack. */
enum { ROWS_IN_GROUP = FL_MOST_SLICES };
/* A group of whole rows ends once it has this many tokens, which bounds its memory. */
enum { TOKENS_IN_GROUP = 1 << 16 };

fl_status fl_pack_input_plan(fl_dataset *dataset, fl_names columns, const fl_plan **out,
                             fl_error *error) {
    fl_plan_options options = {
        .columns = columns, .shuffle = FL_SHUFFLE_GLOBAL, .visits_ids = true};
    return fl_plan_create(dataset, &options, out, error);
}

/* Returns the operation that has stored the route's rows, or NULL if they come from its source. */
static const fl_operation *storing_operation(const fl_route *route) {
    return fl_route_length(route) > 0 ? fl_route_operation(route, 0) : NULL;
}

static bool is_direct(const fl_route *route) {
    if (fl_route_length(route) > 0)
        return fl_route_length(route) == 1 && storing_operation(route)->traits->stores_rows;
    return route->source->class->read_slices || route->ranges == 0;
}

bool fl_pack_input_is_direct(const fl_plan *plan) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++)
        if (!is_direct(fl_plan_route(plan, leaf)))
            return false;
    return true;
}

fl_status fl_pack_input_warm_up(const fl_plan *plan, fl_error *error) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_source *source = fl_plan_route(plan, leaf)->source;
        if (source->class->warm_up)
            FL_TRY(source->class->warm_up(source, error));
    }
    return FL_OK;
}

fl_status fl_pack_input_make_rows(const fl_plan *plan, int64_t rows, fl_workers *workers,
                                  fl_error *error) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        const fl_operation *storing = storing_operation(route);
        const fl_step *step = storing ? fl_operation_step(storing) : NULL;
        if (step && step->class->warm_up)
            FL_TRY(step->class->warm_up(step, rows, workers, error));
        if (!step && route->source->class->make_rows)
            FL_TRY(route->source->class->make_rows(route->source, rows, workers, error));
    }
    return FL_OK;
}

/* ---- Reading */

/* Some consecutive wanted rows that have the same route. */
typedef struct group {
    fl_pack_read *read;
    const fl_route *route;
    const fl_wanted_tokens *wanted;
    int64_t count;
    int64_t source_rows[ROWS_IN_GROUP];
    int64_t done; /* After a failure, the rows before the one at fault, or -1 if no one row is. */
} group;

static fl_status read_slices(group *self, fl_error *error) {
    const fl_source *source = self->route->source;
    for (int column = 0; column < self->route->columns.count; column++) {
        int output = fl_plan_bound(self->read->plan, self->route->columns, column);
        if (output == FL_NONE || !self->wanted->out[output])
            continue;
        fl_row_slice slices[ROWS_IN_GROUP];
        for (int64_t i = 0; i < self->count; i++)
            slices[i] = (fl_row_slice){self->source_rows[i], self->wanted[i].tokens,
                                       self->wanted[i].out[output]};
        fl_slice_work work = {.column = column, .slices = slices, .count = self->count};
        fl_status status = source->class->read_slices(source, &work, error);
        self->read->bytes_read += work.bytes_read;
        self->done = work.done;
        FL_TRY(status);
    }
    return FL_OK;
}

/* Returns the number by which the route's source or storing step knows one of the rows. */
static int64_t id_of(const group *self, int64_t index) {
    const fl_operation *storing = storing_operation(self->route);
    if (!storing || storing->level == FL_NONE)
        return self->source_rows[index];
    return fl_dataset_locate(self->read->plan->dataset, self->wanted[index].row, storing->level)
        .row;
}

/* Reads materialised tokens straight into the packs, as far as that is possible. Returns how many
 * of the group's rows it has read. */
static int64_t read_kept_slices(const group *self) {
    const fl_plan *plan = self->read->plan;
    const fl_operation *storing = storing_operation(self->route);
    const fl_step *step = storing ? fl_operation_step(storing) : NULL;
    if (!step || step->class != &fl_materialised_class || fl_schema_count(&plan->outputs) > 1)
        return 0;
    int column = 0;
    while (fl_plan_bound(plan, storing->outputs, column) != 0)
        column++;
    fl_kept_slice slices[ROWS_IN_GROUP];
    for (int64_t i = 0; i < self->count; i++) {
        const fl_wanted_tokens *wanted = &self->wanted[i];
        slices[i] =
            (fl_kept_slice){id_of(self, i), wanted->row_length, wanted->tokens, wanted->out[0]};
    }
    return fl_keeper_read_slices(((const fl_kept_step *)step)->keeper, column, slices, self->count);
}

/* `bound` has the column for each result of the route's source or storing step. */
static fl_status fill_rows(group *self, fl_column *const *bound, fl_error *error) {
    const fl_operation *storing = storing_operation(self->route);
    int64_t slots[ROWS_IN_GROUP], ids[ROWS_IN_GROUP];
    for (int64_t i = 0; i < self->count; i++) {
        slots[i] = i;
        ids[i] = id_of(self, i);
    }
    fl_status status;
    if (storing) {
        fl_step_work work = {.count = self->count,
                             .slots = slots,
                             .ids = ids,
                             .outputs = bound,
                             .budget = self->read->budget};
        status = fl_operation_step(storing)->class->run(fl_operation_step(storing), &work, error);
        self->done = work.done;
    } else {
        fl_source_work work = {
            .scattered = true, .count = self->count, .rows = ids, .slots = slots, .columns = bound};
        status = self->route->source->class->decode(self->route->source, &work, error);
        self->done = work.done;
    }
    return status;
}

static fl_status read_whole_rows(group *self, fl_column *columns, fl_error *error) {
    const fl_plan *plan = self->read->plan;
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        FL_TRY(fl_column_init(&columns[i], fl_schema_type(&plan->outputs, i), self->count,
                              fl_plan_variable(plan, i)->dense, self->read->budget, error));
    const fl_operation *storing = storing_operation(self->route);
    fl_bindings results = storing ? storing->outputs : self->route->columns;
    fl_column **bound = (fl_column **)calloc((size_t)results.count, sizeof(fl_column *));
    if (!bound)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < results.count; i++)
        if (fl_plan_bound(plan, results, i) != FL_NONE)
            bound[i] = &columns[fl_plan_bound(plan, results, i)];
    fl_status status = fill_rows(self, bound, error);
    free((void *)bound);
    return status;
}

static fl_status copy_tokens(const fl_column *column, int64_t slot, const fl_wanted_tokens *wanted,
                             int64_t *out, fl_error *error) {
    fl_array row = fl_column_get(column, slot);
    if (!row.data || fl_column_lacks_number(column, slot) || !fl_dtype_is_number(row.dtype))
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "it is null or has a null in it; drop such rows with filter() before pack()");
    if (row.shape[0] != wanted->row_length)
        return FL_FAIL(error, FL_ERROR_DATA, "it has %lld values, but pack() counted %lld tokens",
                       (long long)row.shape[0], (long long)wanted->row_length);
    const uint8_t *first = (uint8_t *)row.data + wanted->tokens.start * fl_dtype_size(row.dtype);
    if (fl_cast(out, FL_INT64, first, row.dtype, wanted->tokens.length, true) <
        wanted->tokens.length)
        return FL_FAIL(error, FL_ERROR_DATA, "it has a number that is too large for int64");
    return FL_OK;
}

static fl_status copy_rows(group *self, const fl_column *columns, fl_error *error) {
    const fl_schema *outputs = &self->read->plan->outputs;
    for (self->done = 0; self->done < self->count; self->done++) {
        for (int i = 0; i < fl_schema_count(outputs); i++) {
            const fl_wanted_tokens *wanted = &self->wanted[self->done];
            if (!wanted->out[i])
                continue;
            fl_status status = copy_tokens(&columns[i], self->done, wanted, wanted->out[i], error);
            if (status != FL_OK) {
                fl_error_prefix(error, "column \"%s\"", fl_schema_name(outputs, i));
                return status;
            }
        }
    }
    return FL_OK;
}

static bool reads_slices(const fl_route *route) {
    return !storing_operation(route) && route->source->class->read_slices;
}

static fl_status read_group(group *self, fl_error *error) {
    if (reads_slices(self->route))
        return read_slices(self, error);
    fl_column columns[FL_MOST_PACKED_COLUMNS] = {0};
    fl_status status = read_whole_rows(self, columns, error);
    if (status == FL_OK)
        status = copy_rows(self, columns, error);
    for (int i = 0; i < FL_MOST_PACKED_COLUMNS; i++)
        fl_column_free(&columns[i]);
    return status;
}

static void name_culprit(const group *self, fl_error *error) {
    if (self->done < 0)
        return;
    const fl_source *source = self->route->source;
    long long row = self->wanted[self->done].row;
    if (!source->class->describe) {
        fl_error_prefix(error, "document %lld", row);
        return;
    }
    char place[PATH_MAX];
    source->class->describe(source, self->source_rows[self->done], place, sizeof place);
    fl_error_prefix(error, "%s (document %lld)", place, row);
}

/* Returns the group that begins with wanted row number `first`. */
static group next_group(fl_pack_read *read, int64_t first) {
    group self = {.read = read, .wanted = read->wanted + first, .done = -1};
    int64_t most_rows = fl_min(read->count - first, ROWS_IN_GROUP), held_tokens = 0;
    for (; self.count < most_rows && held_tokens < TOKENS_IN_GROUP; self.count++) {
        const fl_wanted_tokens *wanted = &self.wanted[self.count];
        fl_location at = fl_dataset_locate(read->plan->dataset, wanted->row, FL_MAX_DEPTH);
        if (self.route && self.route != fl_plan_route(read->plan, at.leaf))
            break;
        self.route = fl_plan_route(read->plan, at.leaf);
        self.source_rows[self.count] = at.row;
        held_tokens += reads_slices(self.route) ? 0 : wanted->row_length;
    }
    return self;
}

fl_status fl_pack_input_read(fl_pack_read *read, fl_error *error) {
    for (int64_t first = 0; first < read->count;) {
        group self = next_group(read, first);
        int64_t sliced = read_kept_slices(&self);
        if (sliced > 0) {
            first += sliced;
            continue;
        }
        fl_status status = read_group(&self, error);
        if (status != FL_OK) {
            name_culprit(&self, error);
            return status;
        }
        first += self.count;
    }
    return FL_OK;
}
