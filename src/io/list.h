/* Every class of store. A line `each(name)` declares fl_name_store_class and puts that class in the
 * table of schemes. Messages list the schemes in this order. */
#pragma once

#include "io/store.h"

// clang-format off
#define FL_STORE_CLASSES(each) \
    each(local) \
    each(s3) \
    each(gcs) \
    each(hub) \
    each(web) \
    each(filesystem) \
    /* The list ends here. */
// clang-format on

#define FL_DECLARE_STORE_CLASS(name) extern const fl_store_class fl_##name##_store_class;
FL_STORE_CLASSES(FL_DECLARE_STORE_CLASS)
