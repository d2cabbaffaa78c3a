/* Every class of collator. A line here lets a loader's options name the class.
 *
 * collator.c includes this file twice, with FL_COLLATOR_CLASS defined first to declare each class
 * and then to put it in a table. */

FL_COLLATOR_CLASS(fl_jagged_class)
FL_COLLATOR_CLASS(fl_padded_class)
