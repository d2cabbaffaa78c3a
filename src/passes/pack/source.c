/* The source whose rows are packs. Its saved form holds its input, and not its layout. */
#include <stdlib.h>

#include "passes/pack/pack.h"
#include "sources/list.h"

static const fl_packer *const packers[] = {&fl_best_fit_packer, &fl_concat_packer};
/* The columns that follow the tokens. */
static const char *const added_columns[] = {"position_ids", "segment_ids", "labels"};

fl_status fl_pack_terms_complete(fl_pack_terms *terms, const char *strategy, fl_error *error) {
    if (terms->length < 1 || terms->length > FL_LONGEST_PACK)
        return FL_REFUSE(error, "a pack's length must be from 1 to %lld, not %lld",
                         (long long)FL_LONGEST_PACK, (long long)terms->length);
    if (terms->eos < 0 && terms->eos != FL_AUTO)
        return FL_REFUSE(error, "eos must be a token's id, not %lld", (long long)terms->eos);
    for (size_t i = 0; i < FL_COUNT(packers); i++) {
        terms->packer = packers[i];
        if (strcmp(strategy, packers[i]->name) == 0)
            return FL_OK;
    }
    return FL_REFUSE(error, "strategy must be \"best_fit\" or \"concat\", not \"%s\"", strategy);
}

static fl_status check_column(const char *name, const fl_type *type, fl_error *error) {
    if (type->ndim == 1 && fl_dtype_is_number(type->dtype) && !fl_dtype_is_float(type->dtype) &&
        !type->even_within_batch)
        return FL_OK;
    const char *advice = "";
    if (type->dtype == FL_TEXT)
        advice = "; tokenise it first, with map_batches";
    else if (type->even_within_batch)
        advice = "; if a map_batches function pads it, return a list of unpadded rows instead";
    return FL_REFUSE(error,
                     "pack needs a list of whole numbers in each row, but column \"%s\" is %s%s",
                     name, fl_type_label(type).text, advice);
}

fl_status fl_pack_check_input(const fl_dataset *input, fl_error *error) {
    if (input->varies)
        return FL_REFUSE(error, "pack needs the same documents in every epoch; pack each dataset "
                                "first, and then mix or resample the packed datasets");
    if (input->rows > FL_MOST_DOCUMENTS)
        return FL_REFUSE(error,
                         "pack takes at most %lld documents, not %lld; pack the files in groups, "
                         "and join those with concat",
                         (long long)FL_MOST_DOCUMENTS, (long long)input->rows);
    const fl_schema *schema = &input->schema;
    for (int i = 0; i < fl_schema_count(schema); i++)
        FL_TRY(check_column(fl_schema_name(schema, i), fl_schema_type(schema, i), error));
    if (fl_names_find((fl_names){added_columns, FL_COUNT(added_columns)},
                      fl_schema_name(schema, 0)) >= 0)
        return FL_REFUSE(error, "pack adds a column \"%s\", so rename the column of tokens",
                         fl_schema_name(schema, 0));
    return FL_OK;
}

/* ---- Creating, saving and loading */

static fl_pack_source *allocate(fl_pack_terms terms) {
    fl_pack_source *self = calloc(1, sizeof *self);
    if (self)
        *self =
            (fl_pack_source){.base = {.class = &fl_pack_class, .is_dealt = true}, .terms = terms};
    return self;
}

static fl_status take_input(fl_pack_source *self, fl_dataset *input, fl_error *error) {
    FL_TRY(fl_pack_input_plan(input, fl_strings_view(&input->schema.names), &self->plan, error));
    self->base.input = self->plan->dataset;
    fl_type type = {.dtype = FL_INT64, .ndim = 1, .shape = {self->terms.length}};
    FL_TRY(fl_schema_add(&self->base.schema, fl_schema_name(&input->schema, 0), &type, error));
    for (size_t i = 0; i < FL_COUNT(added_columns); i++)
        FL_TRY(fl_schema_add(&self->base.schema, added_columns[i], &type, error));
    return FL_OK;
}

static void take_size(fl_pack_source *self, int64_t packs, uint64_t digest) {
    const fl_pack_terms *terms = &self->terms;
    fl_source *source = &self->base;
    int64_t pack_bytes =
        terms->length * fl_schema_count(&source->schema) * (int64_t)sizeof(int64_t);
    self->digest = digest;
    source->rows = packs;
    source->bytes = fl_size_product(packs, pack_bytes);
    int64_t facts[] = {(int64_t)digest, terms->length, terms->eos, terms->pad};
    source->identity = fl_hash_bytes(fl_hash_text(source->input->identity, terms->packer->name),
                                     facts, sizeof facts);
}

static fl_status init_source(fl_pack_source *self, fl_dataset *input, fl_error *error) {
    FL_TRY(take_input(self, input, error));
    fl_pack_layout *layout;
    FL_TRY(fl_pack_layout_create(self, &layout, error));
    self->layout = layout;
    take_size(self, layout->packing->packs, layout->documents.digest);
    return FL_OK;
}

fl_status fl_pack_source_create(fl_dataset *input, fl_pack_terms terms, fl_source **out,
                                fl_error *error) {
    fl_pack_source *self = allocate(terms);
    return self ? fl_source_publish(&self->base, init_source(self, input, error), out)
                : FL_OUT_OF_MEMORY(error);
}

static void save(const fl_source *source, fl_vector *out) {
    const fl_pack_source *self = (const fl_pack_source *)source;
    fl_write_number(out, self->terms.length);
    fl_write_number(out, self->terms.eos);
    fl_write_number(out, self->terms.pad);
    fl_write_text(out, self->terms.packer->name);
    fl_write_number(out, source->rows);
    fl_write_number(out, (int64_t)self->digest);
    fl_dataset_write_whole(source->input, out);
}

static fl_status load_into(fl_pack_source *self, fl_reader *in, fl_error *error) {
    self->terms.length = fl_read_number(in);
    self->terms.eos = fl_read_number(in);
    self->terms.pad = fl_read_number(in);
    const char *strategy = fl_read_text(in);
    int64_t packs = fl_read_bounded(in, 0, FL_HUGE_SIZE), digest = fl_read_number(in);
    fl_dataset *input;
    FL_TRY(fl_dataset_read_whole(in, &input, error));
    int columns = fl_schema_count(&input->schema);
    bool is_sound = fl_pack_terms_complete(&self->terms, strategy, NULL) == FL_OK && columns >= 1 &&
                    columns <= FL_MOST_PACKED_COLUMNS && fl_pack_check_input(input, NULL) == FL_OK;
    fl_status status = is_sound ? take_input(self, input, error) : FL_DAMAGED_DATASET(error);
    fl_dataset_release(input);
    FL_TRY(status);
    take_size(self, packs, (uint64_t)digest);
    return fl_pack_input_is_direct(self->plan) ? FL_OK : FL_DAMAGED_DATASET(error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_pack_source *self = allocate((fl_pack_terms){0});
    return self ? fl_source_publish(&self->base, load_into(self, in, error), out)
                : FL_OUT_OF_MEMORY(error);
}

static void destroy(fl_source *source) {
    fl_pack_source *self = (fl_pack_source *)source;
    fl_pack_layout_destroy(self->layout);
    fl_plan_release(self->plan);
}

/* ---- Before a loader starts */

static fl_status warm_up(const fl_source *source, fl_error *error) {
    fl_pack_source *self = (fl_pack_source *)source;
    if (self->layout)
        return FL_OK;
    fl_pack_layout *layout, *none = NULL;
    FL_TRY(fl_pack_layout_create(self, &layout, error));
    bool is_same =
        layout->documents.digest == self->digest && layout->packing->packs == source->rows;
    if (!is_same || !atomic_compare_exchange_strong(&self->layout, &none, layout))
        fl_pack_layout_destroy(layout);
    return is_same ? FL_OK
                   : FL_FAIL(error, FL_ERROR_DATA,
                             "the documents' lengths are not those that pack() found; the files or "
                             "the function that makes the tokens have changed");
}

static fl_status make_rows(const fl_source *source, int64_t rows, fl_workers *workers,
                           fl_error *error) {
    double share = rows < source->rows ? (double)rows / (double)source->rows : 1;
    return fl_pack_input_make_rows(((const fl_pack_source *)source)->plan,
                                   (int64_t)(share * (double)source->input->rows), workers, error);
}

const fl_source_class fl_pack_class = {
    .name = "pack",
    .warm_up = warm_up,
    .make_rows = make_rows,
    .decode = fl_pack_decode,
    .save = save,
    .load = load,
    .destroy = destroy,
};
