/* The verb pack(). An input that cannot be read directly is materialised first. */
#include "base/threads/cancel_scope.h"
#include "passes/pack/pack.h"
#include "passes/shapes/measure.h"

/* The key of an input that is materialised here, if no function without a key helps to make it. */
#define KEY "pack"

/* Gives KEY, or NULL if the rows must not outlive the dataset. */
static fl_status choose_key(fl_dataset *input, const char **key, fl_error *error) {
    *key = KEY;
    for (int i = 0; i < fl_schema_count(&input->schema); i++) {
        fl_measuring column = {
            .dataset = input, .column = fl_schema_name(&input->schema, i), .purpose = "pack"};
        fl_status status = fl_measure_name(&column, &(fl_cache_key){0}, error);
        if (status == FL_DECLINED)
            *key = NULL;
        else
            FL_TRY(status);
    }
    return FL_OK;
}

/* Replaces `*input` with a dataset that can be read directly, unless it is one already. */
static fl_status make_direct(fl_dataset **input, const fl_monitor *monitor, fl_error *error) {
    const fl_plan *plan;
    FL_TRY(fl_pack_input_plan(*input, fl_strings_view(&(*input)->schema.names), &plan, error));
    bool is_direct = fl_pack_input_is_direct(plan);
    fl_plan_release(plan);
    if (is_direct)
        return FL_OK;
    fl_keep_options options = {.materializes = true, .monitor = *monitor};
    FL_TRY(choose_key(*input, &options.key, error));
    fl_dataset *kept;
    FL_TRY(fl_dataset_keep(*input, &options, &kept, error));
    fl_dataset_release(*input);
    *input = kept;
    return fl_kept_dataset_fill(kept, NULL, monitor, error);
}

/* A column of labels usually masks the prompts, and training on those would go unnoticed. */
static void warn_of_lost_labels(const fl_dataset *dataset, const char *column) {
    int labels = fl_schema_find(&dataset->schema, "labels");
    if (labels >= 0 && fl_schema_type(&dataset->schema, labels)->ndim == 1)
        fl_warn("pack makes its labels from the tokens, and ignores the column \"labels\"; pass "
                "labels_from=\"labels\" to keep that column, or labels_from=\"%s\" to replace it",
                column);
}

static fl_status pack(fl_dataset *dataset, const char *column, int64_t length,
                      const fl_pack_options *options, fl_dataset **out, fl_error *error) {
    fl_pack_terms terms = {.length = length, .eos = options->eos, .pad = options->pad};
    FL_TRY(
        fl_pack_terms_complete(&terms, options->strategy ? options->strategy : "best_fit", error));
    bool has_labels = options->labels_from && strcmp(options->labels_from, column) != 0;
    fl_names columns = {(const char *[]){column, options->labels_from}, has_labels ? 2 : 1};
    fl_dataset *input;
    FL_TRY(fl_dataset_select(dataset, columns, &input, error));
    fl_source *source = NULL;
    fl_status status = fl_pack_check_input(input, error);
    if (status == FL_OK && !options->labels_from)
        warn_of_lost_labels(dataset, column);
    if (status == FL_OK)
        status = make_direct(&input, &options->monitor, error);
    if (status == FL_OK)
        status = fl_pack_source_create(input, terms, &source, error);
    fl_dataset_release(input);
    return status == FL_OK ? fl_dataset_from_source(source, out, error) : status;
}

fl_status fl_dataset_pack(fl_dataset *dataset, const char *column, int64_t length,
                          const fl_pack_options *given, fl_dataset **out, fl_error *error) {
    fl_pack_options options = FL_PACK_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_status status = pack(dataset, column, length, &options, out, error);
    fl_cancel_scope_swap(before);
    return status;
}
