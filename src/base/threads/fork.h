/* Lets an object notice that the process has forked.
 *
 * A forked child has none of its parent's threads, and may find locks that those threads held. An
 * object with threads or locks therefore records the generation in which it was created. In any
 * other generation it must not touch them. */
#pragma once

/* Returns a number that is one higher in a forked child than in its parent. */
unsigned fl_process_generation(void);
