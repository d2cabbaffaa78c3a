/* Completes a source whose column "masks" has outlines, by adding the step that draws them. Drawing
 * is a step, and not the source's work, so that a transform can draw them after its geometry. */
#include "steps/image/draw_masks.h"
#include "dataset/dataset.h"
#include "sources/list.h"

fl_status fl_dataset_draw_masks(fl_dataset *rows, fl_dataset **out, fl_error *error) {
    static const char *const column = "masks";
    if (fl_schema_find(&rows->schema, column) < 0) {
        *out = fl_dataset_retain(rows);
        return FL_OK;
    }
    fl_step *step;
    FL_TRY(fl_draw_masks_create(&step, error));
    fl_status status = fl_dataset_apply(rows, step, (fl_names){&column, 1}, NULL, out, error);
    fl_step_release(step);
    return status;
}
