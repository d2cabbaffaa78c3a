/* A forked child has none of its parent's threads, and may find their locks held. An object that
 * has either notes the generation that made it, and keeps away from both in any other. */
#pragma once

unsigned fl_process_generation(void);
