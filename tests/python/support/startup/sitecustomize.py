"""Python runs this at the start of each process of a launched job.

Such a job is mostly imports of frameworks, and a quarter of their time goes to collecting garbage.
"""

import gc

gc.set_threshold(100_000)
