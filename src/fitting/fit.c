/* Fits a chain of steps in as few passes over the data as possible.
 *
 * A step learns from summaries of its input columns, and one pass makes the summaries for several
 * consecutive steps. Those steps are said to wait until the pass is over. A step cannot join the
 * pass if it needs a summary of a column that a waiting step changes. An imputer is the exception,
 * because the summary of its result can be worked out from the summary of its input.
 *
 * While a pass is planned, each waiting step has a stand-in that was fitted on no rows. The
 * stand-ins show later steps which columns they will see. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "dataset/alternatives.h"
#include "fitting/preprocessor.h"
#include "fitting/summarise_cells.h"
#include "loader/scan.h"

typedef struct pass {
    const fl_preprocessor *chain;
    size_t first, end;    /* the range of the chain's steps that this pass fits */
    fl_dataset *foreseen; /* the input with a stand-in for each of those steps, for its schema */
    fl_dataset *scanned;  /* the input with the steps that need not wait; the pass reads this */
    fl_strings touched;   /* the columns that waiting steps write */
    fl_strings unknown;   /* those of them whose summaries cannot be worked out in this pass */
    fl_strings summarised;
    fl_vector summaries; /* of fl_summary; one for each column in `summarised` */
} pass;

static bool share_a_name(fl_names some, const fl_strings *others) {
    for (size_t i = 0; i < some.count; i++)
        if (fl_strings_find(others, some.items[i]) >= 0)
            return true;
    return false;
}

/* Returns NULL if the pass does not summarise this column. */
static fl_summary *summary_of(const pass *self, const char *column) {
    int64_t index = fl_strings_find(&self->summarised, column);
    return index < 0 ? NULL : (fl_summary *)self->summaries.data + index;
}

static fl_status want_summaries(pass *self, fl_names columns, unsigned needs, fl_error *error) {
    for (size_t i = 0; needs && i < columns.count; i++) {
        fl_summary *summary = summary_of(self, columns.items[i]);
        if (summary) {
            summary->needs |= needs;
            continue;
        }
        fl_vector_add(&self->summaries, &(fl_summary){.needs = needs, .has_seen_rows = true},
                      sizeof(fl_summary));
        FL_TRY(fl_vector_check(&self->summaries, error));
        FL_TRY(fl_strings_add(&self->summarised, columns.items[i], error));
    }
    return FL_OK;
}

/* Adds a step to the pass. Returns FL_DECLINED if the step must be left for the next pass. */
static fl_status take_in(pass *self, fl_fitted *stand_in, fl_error *error) {
    const fl_fitted_class *class = fl_fitted_class_of(stand_in);
    fl_names columns = fl_strings_view(&stand_in->columns);
    unsigned needs = fl_fitted_needs(stand_in);
    if (needs && share_a_name(columns, &self->unknown))
        return FL_DECLINED;
    FL_TRY(fl_add_fitted_step(&self->foreseen, stand_in, error));
    bool joins = class->joins_columns;
    if (!needs && !joins && !share_a_name(columns, &self->touched))
        return fl_add_fitted_step(&self->scanned, stand_in, error);
    if (joins && fl_strings_view(&self->touched).count == 0)
        return fl_add_fitted_step(&self->scanned, stand_in, error);
    FL_TRY(want_summaries(self, columns, needs, error));
    const char *into = joins ? fl_concatenator_target(stand_in) : NULL;
    fl_names written = joins ? (fl_names){&into, 1} : columns;
    FL_TRY(fl_strings_add_all(&self->touched, written, error));
    return class->carry ? FL_OK : fl_strings_add_all(&self->unknown, written, error);
}

static fl_status plan_pass(pass *self, fl_error *error) {
    for (; self->end < self->chain->count; self->end++) {
        fl_fitted *stand_in;
        FL_TRY(fl_fit_to_schema(self->chain->steps[self->end], &self->foreseen->schema, &stand_in,
                                error));
        fl_status status = take_in(self, stand_in, error);
        fl_fitted_release(stand_in);
        if (status != FL_OK)
            return status == FL_DECLINED ? FL_OK : status;
    }
    return FL_OK;
}

static fl_status summarise(void *context, int64_t first_row, const fl_batch *batch, fl_slots slots,
                           fl_error *error) {
    const pass *self = context;
    for (int i = 0; i < fl_batch_column_count(batch); i++) {
        fl_status status = fl_summary_add((fl_summary *)self->summaries.data + i,
                                          fl_batch_column(batch, i), slots, first_row, error);
        if (status != FL_OK) {
            fl_error_prefix(error, "column \"%s\"", fl_batch_name(batch, i));
            return status;
        }
    }
    return FL_OK;
}

static fl_status learn_step(const pass *self, const fl_fitted *step, const fl_schema *schema,
                            fl_fitted **out, fl_error *error) {
    fl_strings chosen = {0};
    fl_status status = fl_fitted_choose(step, schema, &chosen, error);
    fl_names columns = fl_strings_view(&chosen);
    fl_summary **summaries = (fl_summary **)calloc(columns.count + 1, sizeof(fl_summary *));
    if (status == FL_OK && !summaries)
        status = FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < columns.count; i++)
        summaries[i] = summary_of(self, columns.items[i]);
    if (status == FL_OK)
        status = fl_fitted_learn(step, schema, columns, summaries, out, error);
    const fl_fitted_class *class = fl_fitted_class_of(step);
    for (size_t i = 0; status == FL_OK && class->carry && i < columns.count; i++)
        if (summaries[i])
            status = class->carry(fl_fitted_state(*out, i), summaries[i], error);
    free((void *)summaries);
    fl_strings_free(&chosen);
    return status;
}

static fl_status make_summaries(pass *self, fl_error *error) {
    fl_scan scan = {.dataset = self->scanned,
                    .columns = fl_strings_view(&self->summarised),
                    .doing = "Fitting",
                    .see = summarise,
                    .context = self};
    if (scan.columns.count == 0)
        return FL_OK;
    if (scan.dataset->rows == 0)
        return FL_REFUSE(error, "the dataset has no rows to fit on");
    fl_status status =
        fl_summarise_cells(scan.dataset, scan.columns, self->summaries.data, scan.doing, error);
    return status == FL_DECLINED ? fl_scan_run(&scan, error) : status;
}

static fl_status run_pass(pass *self, fl_dataset **dataset, fl_preprocessor *fitted,
                          fl_error *error) {
    FL_TRY(plan_pass(self, error));
    FL_TRY(make_summaries(self, error));
    for (size_t i = self->first; i < self->end; i++) {
        FL_TRY(
            learn_step(self, self->chain->steps[i], &(*dataset)->schema, &fitted->steps[i], error));
        FL_TRY(fl_add_fitted_step(dataset, fitted->steps[i], error));
    }
    return FL_OK;
}

static void free_pass(pass *self) {
    fl_dataset_release(self->foreseen);
    fl_dataset_release(self->scanned);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->summaries, fl_summary); i++)
        fl_summary_clear((fl_summary *)self->summaries.data + i);
    fl_vector_free(&self->summaries);
    fl_strings_free(&self->touched);
    fl_strings_free(&self->unknown);
    fl_strings_free(&self->summarised);
}

/* A step that names no columns takes every column that suits it. That can include a label which is
 * a number, or which has been encoded as one. */
static void warn_of_labels_taken(const fl_preprocessor *fitted) {
    for (size_t first = 0; first < fitted->count; first++) {
        if (!fl_fitted_class_of(fitted->steps[first])->encodes_label)
            continue;
        const char *label = fl_strings_view(&fitted->steps[first]->named).items[0];
        for (size_t other = 0; other < fitted->count; other++) {
            const fl_fitted *step = fitted->steps[other];
            if (!step->names_columns && fl_strings_find(&step->columns, label) >= 0)
                fl_warn("%s takes every column that suits it, and so the label \"%s\" too; pass "
                        "exclude=[\"%s\"]",
                        step->base.class->name, label, label);
        }
    }
}

static void warn_of_names_lost(const fl_preprocessor *fitted, const fl_dataset *dataset) {
    int column = dataset->classes.count > 0 ? fl_schema_find(&dataset->schema, "label") : -1;
    if (column < 0 || !fl_dtype_is_number(fl_schema_type(&dataset->schema, column)->dtype))
        return;
    for (fl_fitted *const *step = fitted->steps; step < fitted->steps + fitted->count; step++)
        if (fl_fitted_class_of(*step)->encodes_label && fl_fitted_needs(*step) &&
            fl_strings_find(&(*step)->named, "label") == 0)
            fl_warn("the labels are ids already, with their names in dataset.classes; LabelEncoder "
                    "will number them anew and lose the names");
}

fl_status fl_preprocessor_fit(const fl_preprocessor *preprocessor, fl_dataset *dataset,
                              const fl_monitor *monitor, fl_preprocessor **out, fl_error *error) {
    fl_preprocessor *fitted = fl_preprocessor_allocate(preprocessor->count);
    if (!fitted)
        return FL_OUT_OF_MEMORY(error);
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_dataset *so_far = fl_dataset_retain(dataset);
    fl_status status = FL_OK;
    for (size_t i = 0; i < preprocessor->count && status == FL_OK; i++)
        status = fl_dataset_add_alternatives(
            &so_far, fl_strings_view(&preprocessor->steps[i]->named), FL_KEEP_LISTED, error);
    for (size_t next = 0; next < preprocessor->count && status == FL_OK;) {
        pass self = {.chain = preprocessor,
                     .first = next,
                     .end = next,
                     .foreseen = fl_dataset_retain(so_far),
                     .scanned = fl_dataset_retain(so_far)};
        status = run_pass(&self, &so_far, fitted, error);
        next = self.end;
        free_pass(&self);
    }
    if (status == FL_OK) {
        warn_of_labels_taken(fitted);
        warn_of_names_lost(fitted, dataset);
    }
    fl_dataset_release(so_far);
    fl_cancel_scope_swap(before);
    return fl_preprocessor_publish(fitted, status, out, error);
}
