/* What users store: loaders' states and fitted preprocessors. */
#include "support.h"
#include "targets.h"

static fl_dataset *table(void) {
    static fl_dataset *dataset;
    if (!dataset)
        OK(open_by_name(SAMPLES "table.csv", &dataset));
    return dataset;
}

static fl_vector as_text(fl_bytes input) {
    fl_vector text = {0};
    fl_vector_add(&text, input.data, input.size);
    return text;
}

/* A state that is taken leads to no row twice. */
static void resume(fl_dataset *dataset, fl_shuffle shuffle, const char *state) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 7;
    options.threads = 1;
    options.columns = NAMES("id");
    options.shuffle = shuffle;
    fl_loader *loader = make_loader(dataset, &options);
    if (fl_loader_restore(loader, state, NULL) == FL_OK) {
        fl_vector ids = {0};
        collect(loader, "id", INT64_MAX, &ids);
        uint64_t seen = 0;
        for (size_t i = 0; i < FL_VECTOR_COUNT(&ids, int64_t); i++)
            seen |= UINT64_C(1) << ((const int64_t *)ids.data)[i];
        REQUIRE((size_t)__builtin_popcountll(seen) == FL_VECTOR_COUNT(&ids, int64_t));
        fl_vector_free(&ids);
    }
    fl_loader_release(loader);
}

void fuzz_state(fl_bytes input) {
    fl_vector text = as_text(input);
    const char *state = text.data;
    fl_shuffle shuffle = strstr(state, "\"local") ? FL_SHUFFLE_LOCAL : FL_SHUFFLE_AUTO;
    resume(table(), strstr(state, "\"none") ? FL_SHUFFLE_NONE : shuffle, state);
    fl_vector_free(&text);
}

/* One that loads can be saved and loaded again, and transforms a batch or says why not. */
void fuzz_preprocessor(fl_bytes input) {
    static fl_batch *rows;
    if (!rows) {
        fl_iterator *iterator;
        OK(fl_dataset_scan(table(), 0, 8, 8, NULL, &iterator, &last_error));
        rows = next_batch(iterator);
        fl_iterator_release(iterator);
    }
    fl_vector text = as_text(input);
    fl_preprocessor *loaded = NULL, *again = NULL;
    char *saved = NULL;
    fl_batch *result = NULL;
    if (fl_preprocessor_load(text.data, &loaded, NULL) == FL_OK) {
        OK(fl_preprocessor_save(loaded, &saved, &last_error));
        OK(fl_preprocessor_load(saved, &again, &last_error));
        if (fl_preprocessor_transform_batch(again, rows, &result, NULL) == FL_OK)
            hash_batch(0, result);
    }
    fl_batch_release(result);
    fl_free(saved);
    fl_preprocessor_release(again);
    fl_preprocessor_release(loaded);
    fl_vector_free(&text);
}
