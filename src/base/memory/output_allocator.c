/* Buffers whose memory comes from the user's allocator. They count against a budget, but the budget
 * never keeps them for reuse. */
#include <stdlib.h>

#include "base/memory/internal.h"

fl_status fl_output_allocator_create(const fl_allocator *allocator, fl_output_allocator **out,
                                     fl_error *error) {
    fl_output_allocator *output_allocator = calloc(1, sizeof *output_allocator);
    if (!output_allocator && allocator->destroy)
        allocator->destroy(allocator->context);
    if (!output_allocator)
        return FL_OUT_OF_MEMORY(error);
    output_allocator->allocator = *allocator;
    output_allocator->generation = fl_process_generation();
    *out = output_allocator;
    return FL_OK;
}

/* Returns false in a forked child. The child must not call the allocator, whose locks may be held
 * by threads that exist only in the parent. */
static bool is_from_this_process(const fl_output_allocator *output_allocator) {
    return output_allocator->generation == fl_process_generation();
}

void fl_output_allocator_release(fl_output_allocator *output_allocator) {
    if (!output_allocator || !fl_reference_drop(&output_allocator->references))
        return;
    if (output_allocator->allocator.destroy && is_from_this_process(output_allocator))
        output_allocator->allocator.destroy(output_allocator->allocator.context);
    free(output_allocator);
}

fl_status fl_buffer_create_output(fl_budget *budget, fl_output_allocator *output_allocator,
                                  int64_t size, fl_buffer **out, fl_error *error) {
    fl_buffer *buffer = output_allocator && is_from_this_process(output_allocator) && size > 0
                            ? calloc(1, sizeof *buffer)
                            : NULL;
    if (!buffer)
        return fl_buffer_create(budget, size, out, error);
    fl_status status = fl_budget_charge(budget, fl_cost_of_capacity((size_t)size), error);
    uint8_t *data = status == FL_OK ? output_allocator->allocator.allocate(
                                          output_allocator->allocator.context, (size_t)size)
                                    : NULL;
    if (!data) {
        free(buffer);
        FL_TRY(status);
        fl_budget_refund(budget, fl_cost_of_capacity((size_t)size));
        return fl_buffer_create(budget, size, out, error);
    }
    *buffer = (fl_buffer){.data = data,
                          .size = (size_t)size,
                          .capacity = (size_t)size,
                          .budget = budget,
                          .output_allocator = output_allocator};
    fl_reference_add(&budget->references);
    fl_reference_add(&output_allocator->references);
    *out = buffer;
    return FL_OK;
}

void fl_buffer_return_to_output_allocator(fl_buffer *buffer) {
    fl_output_allocator *output_allocator = buffer->output_allocator;
    if (is_from_this_process(output_allocator)) {
        output_allocator->allocator.release(output_allocator->allocator.context, buffer->data,
                                            buffer->capacity);
        fl_buffer_hand_over(buffer);
        fl_budget_drop(buffer->budget);
    }
    fl_output_allocator_release(output_allocator);
    free(buffer);
}
