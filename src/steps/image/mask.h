/* The steps that make a mask follow an image through its transforms.
 *
 * The first step decodes the mask's labels and checks its size against the image's. After that,
 * each of the image's steps is a leader, and has a follower that repeats it on the mask. A follower
 * is not random itself. It therefore gets the salt, and so the random numbers, of the last random
 * step before it, and must come directly after its leader in the dataset. */
#pragma once

#include "steps/image/image_step.h"

/* The step reads the mask and then the image, and gives the mask. */
FL_CHECKED fl_status fl_mask_start_create(fl_step **out, fl_error *error);
/* `channels` is the number that the leader's image has. The mask gets `fill` wherever the image
 * gets a border. */
FL_CHECKED fl_status fl_mask_follower_create(fl_step *leader, int64_t channels, uint8_t fill,
                                             fl_step **out, fl_error *error);
