#include "steps/fitted/ids.h"

#include "base/numbers.h"

/* The lists of this many rows share a buffer, since allocating costs more than a short list. */
enum { ROWS_IN_BUFFER = 32 };

fl_type fl_ids_type(const fl_type *input, bool keeps_nulls) {
    bool has_nulls =
        input->nullable || !fl_dtype_is_number(input->dtype) || fl_dtype_is_float(input->dtype);
    return (fl_type){.dtype = FL_INT64,
                     .ndim = input->ndim,
                     .shape = {input->shape[0]},
                     .even_within_batch = input->even_within_batch,
                     .nullable = has_nulls && keeps_nulls &&
                                 (input->ndim == 0 || input->shape[0] != FL_UNEVEN)};
}

static fl_status encode_single_values(const fl_fitted *step, fl_column_work *work,
                                      fl_id_function *function, fl_error *error) {
    for (; work->done < work->slots.count; work->done++) {
        int64_t slot = work->slots.items[work->done], *id = fl_column_slot(work->out, slot);
        fl_key_room room;
        fl_bytes key = fl_key_at(work->in, slot, &room);
        if (work->out->missing)
            work->out->missing[slot] = !key.data;
        if (work->out->missing && !key.data)
            *id = 0;
        else
            FL_TRY(function(step, work, key, id, error));
    }
    return FL_OK;
}

static fl_status encode_items(const fl_fitted *step, fl_column_work *work, fl_id_function *function,
                              const fl_array *list, int64_t *ids, fl_error *error) {
    for (work->item = 0; work->item < list->shape[0]; work->item++) {
        fl_key_room room;
        fl_bytes key = fl_key_of_item(list, work->item, &room);
        FL_TRY(function(step, work, key, &ids[work->item], error));
    }
    return FL_OK;
}

/* A column of fixed shape can have no missing row unless it is nullable. Each item of a null list
 * then gets the id of a null. */
static fl_status encode_fixed_lists(const fl_fitted *step, fl_column_work *work,
                                    fl_id_function *function, fl_error *error) {
    const fl_type *type = &work->out->type;
    for (; work->done < work->slots.count; work->done++) {
        int64_t slot = work->slots.items[work->done];
        fl_array list = fl_column_get(work->in, slot);
        if (!list.data && type->nullable) {
            FL_TRY(fl_column_set_null(work->out, slot, error));
            continue;
        }
        list.shape[0] = list.data ? list.shape[0] : type->shape[0];
        void *ids;
        FL_TRY(fl_column_reserve(work->out, slot, list.shape, &ids, error));
        FL_TRY(encode_items(step, work, function, &list, ids, error));
    }
    return FL_OK;
}

/* Encodes the rows up to `end` into `buffer`, which has room for all their items. */
static fl_status encode_into(const fl_fitted *step, fl_column_work *work, fl_id_function *function,
                             int64_t end, fl_buffer *buffer, fl_error *error) {
    for (int64_t *unused = (int64_t *)buffer->data; work->done < end; work->done++) {
        int64_t slot = work->slots.items[work->done];
        fl_array list = fl_column_get(work->in, slot);
        fl_column_clear(work->out, slot);
        if (!list.data)
            continue;
        FL_TRY(encode_items(step, work, function, &list, unused, error));
        fl_column_share(work->out, slot, buffer, unused, (size_t)list.shape[0] * sizeof *unused);
        fl_column_cell(work->out, slot)->ndim = 1;
        fl_column_cell(work->out, slot)->shape[0] = list.shape[0];
        unused += list.shape[0];
    }
    return FL_OK;
}

static fl_status encode_uneven_lists(const fl_fitted *step, fl_column_work *work,
                                     fl_id_function *function, fl_error *error) {
    while (work->done < work->slots.count) {
        int64_t end = fl_min(work->done + ROWS_IN_BUFFER, work->slots.count), items = 0;
        for (int64_t i = work->done; i < end; i++)
            items += fl_column_cell(work->in, work->slots.items[i])->shape[0];
        fl_buffer *buffer;
        FL_TRY(
            fl_buffer_create(work->out->budget, items * (int64_t)sizeof(int64_t), &buffer, error));
        fl_status status = encode_into(step, work, function, end, buffer, error);
        fl_buffer_release(buffer);
        FL_TRY(status);
    }
    return FL_OK;
}

fl_status fl_ids_run(const fl_fitted *step, fl_column_work *work, fl_id_function *function,
                     fl_error *error) {
    if (work->in->type.ndim == 0)
        return encode_single_values(step, work, function, error);
    return fl_type_is_fixed(&work->out->type) ? encode_fixed_lists(step, work, function, error)
                                              : encode_uneven_lists(step, work, function, error);
}
