/* What can be done with a buffer once it exists: attaching, handing over, retaining, releasing. */
#include "base/memory/internal.h"

void fl_buffer_attach(fl_buffer *buffer, fl_buffer *other) {
    other->attached = buffer->attached;
    buffer->attached = other;
}

int64_t fl_buffer_total_cost(const fl_buffer *buffer) {
    int64_t cost = 0;
    for (; buffer; buffer = buffer->attached)
        cost += fl_cost_of_capacity(buffer->capacity);
    return cost;
}

void fl_buffer_hand_over(fl_buffer *buffer) {
    if (!buffer || !buffer->budget || atomic_exchange(&buffer->handed_over, true))
        return;
    fl_budget_refund(buffer->budget, fl_cost_of_capacity(buffer->capacity));
    atomic_fetch_add(&buffer->budget->handed_over, fl_cost_of_capacity(buffer->capacity));
}

void fl_buffer_hand_over_all(fl_buffer *buffer) {
    for (; buffer; buffer = buffer->attached)
        fl_buffer_hand_over(buffer);
}

fl_buffer *fl_buffer_retain(fl_buffer *buffer) {
    if (buffer)
        fl_reference_add(&buffer->references);
    return buffer;
}

/* Disposes of a buffer that has no references left, and releases whatever is attached to it. */
static void dispose(fl_buffer *buffer) {
    do {
        fl_buffer *next = buffer->attached;
        buffer->attached = NULL;
        if (buffer->output_allocator)
            fl_buffer_return_to_output_allocator(buffer);
        else
            fl_buffer_return_to_budget(buffer);
        buffer = next;
    } while (buffer && fl_reference_drop(&buffer->references));
}

void fl_buffer_release(fl_buffer *buffer) {
    if (buffer && fl_reference_drop(&buffer->references))
        dispose(buffer);
}

void fl_buffers_release(fl_buffer **buffers, int count) {
    int unused = 0;
    for (int i = 0; i < count; i++) {
        fl_buffer *buffer = buffers[i];
        if (!buffer || !fl_reference_drop(&buffer->references))
            continue;
        bool can_go_with_others = fl_buffer_has_live_budget(buffer) && !buffer->attached &&
                                  !buffer->output_allocator &&
                                  (unused == 0 || buffer->budget == buffers[0]->budget);
        if (!can_go_with_others) {
            dispose(buffer);
            continue;
        }
        ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
        buffers[unused++] = buffer;
    }
    if (unused > 0)
        fl_buffers_return_to_budget(buffers, unused);
}
