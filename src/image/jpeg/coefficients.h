/* The coefficients of any region of a JPEG. They come from scan.h if the JPEG has one sequential
 * scan, and from progressive/progression.h if it is progressive. */
#pragma once

#include "image/jpeg/progressive/progression.h"
#include "image/jpeg/scan.h"

typedef struct fl_jpeg_coefficients {
    fl_jpeg_scan scan;
    fl_progression *progression; /* If this is not NULL, `scan` is unused. */
} fl_jpeg_coefficients;

/* Returns FL_DECLINED if the file must be left to libjpeg. Call fl_jpeg_coefficients_close()
 * afterwards, even after a failure. */
FL_CHECKED static inline fl_status fl_jpeg_coefficients_open(fl_jpeg_coefficients *self,
                                                             const fl_scan_layout *layout,
                                                             const fl_decode_request *request,
                                                             fl_error *error) {
    *self = (fl_jpeg_coefficients){0};
    return layout->is_progressive ? fl_progression_open(layout, request, &self->progression, error)
                                  : fl_jpeg_scan_open(&self->scan, layout, request, error);
}

static inline void fl_jpeg_coefficients_close(fl_jpeg_coefficients *self) {
    fl_jpeg_scan_close(&self->scan);
    fl_progression_close(self->progression);
    self->progression = NULL;
}

/* Decodes a region, given in MCUs. This cannot fail. */
static inline void fl_jpeg_coefficients_decode(const fl_jpeg_coefficients *self, fl_region units,
                                               fl_unit_sink *sink, void *context) {
    if (self->progression)
        fl_progression_decode(self->progression, units, sink, context);
    else
        fl_jpeg_scan_decode(&self->scan, units, sink, context);
}
