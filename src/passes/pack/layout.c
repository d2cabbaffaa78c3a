#include <stdlib.h>

#include "passes/pack/pack.h"
#include "passes/shapes/measure.h"
#include "sources/place.h"

/* Goes into the index's key. Change it whenever the stored form of fl_documents does. */
#define FORMAT "documents by length 1"

typedef struct sorting {
    fl_measuring measuring;
    fl_document_terms terms;
} sorting;

static fl_status sort_documents(void *context, fl_vector *stored, fl_error *error) {
    const sorting *self = context;
    fl_row_shapes shapes;
    FL_TRY(fl_measure_shapes(&self->measuring, &shapes, error));
    fl_status status = fl_documents_write(&shapes, self->terms, stored, error);
    fl_row_shapes_free(&shapes);
    return status;
}

static fl_status obtain_documents(const fl_pack_source *source, fl_mapped_index *out,
                                  fl_error *error) {
    const fl_pack_terms *terms = &source->terms;
    sorting self = {.measuring = {.dataset = source->base.input,
                                  .column = fl_schema_name(&source->plan->outputs, 0),
                                  .purpose = "pack"},
                    .terms = {.pack_length = terms->length,
                              .added_tokens = terms->eos != FL_AUTO,
                              .keeps_sequence = terms->packer->needs_sequence}};
    fl_cache_key key;
    fl_status status = fl_measure_name(&self.measuring, &key, error);
    if (status == FL_DECLINED) {
        FL_TRY(sort_documents(&self, &out->copy, error));
        out->bytes = (fl_bytes){out->copy.data, out->copy.size};
        return FL_OK;
    }
    FL_TRY(status);
    int64_t facts[] = {self.terms.pack_length, self.terms.added_tokens, self.terms.keeps_sequence};
    key = fl_cache_key_add(fl_cache_key_add(key, FORMAT, sizeof FORMAT), facts, sizeof facts);
    char place[PATH_MAX];
    fl_source_place(fl_plan_route(source->plan, 0)->source, place);
    fl_index_recipe recipe = {.key = key, .build = sort_documents, .context = &self, .path = place};
    return fl_index_map(&recipe, true, out, error);
}

static fl_status init_layout(fl_pack_layout *layout, const fl_pack_source *source,
                             fl_error *error) {
    FL_TRY(fl_pack_input_warm_up(source->plan, error));
    FL_TRY(obtain_documents(source, &layout->stored, error));
    FL_TRY(fl_documents_open(&layout->documents, layout->stored.bytes, error));
    layout->packer = source->terms.packer;
    return layout->packer->create(&layout->documents, source->terms.length, &layout->packing,
                                  error);
}

fl_status fl_pack_layout_create(const fl_pack_source *source, fl_pack_layout **out,
                                fl_error *error) {
    fl_pack_layout *layout = calloc(1, sizeof *layout);
    if (!layout)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = init_layout(layout, source, error);
    if (status == FL_OK)
        *out = layout;
    else
        fl_pack_layout_destroy(layout);
    return status;
}

void fl_pack_layout_destroy(fl_pack_layout *layout) {
    if (!layout)
        return;
    if (layout->packing)
        layout->packer->destroy(layout->packing);
    fl_documents_free(&layout->documents);
    fl_mapped_index_free(&layout->stored);
    free(layout);
}
