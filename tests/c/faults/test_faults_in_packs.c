/* Injects faults into a job that packs documents and mixes the packs. See jobs.h. */
#include "jobs.h"

static fl_status pack_and_mix_in_phases(fl_dataset **dataset) {
    fl_dataset *next;
    fl_status status = fl_dataset_pack(*dataset, "input_ids", 4, NULL, &next, &last_error);
    FL_TRY(replace_dataset(dataset, status, &next));
    fl_dataset *both[] = {*dataset, *dataset};
    fl_phase phases[] = {{0, (double[]){1, 2}}, {3, (double[]){1, 0}}};
    status = fl_mix_in_phases(both, 2, phases, 2, 6, &next, &last_error);
    FL_TRY(replace_dataset(dataset, status, &next));
    return send_elsewhere(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("a long mix of packs", "tokens.idx", pack_and_mix_in_phases, FL_SHUFFLE_GLOBAL, "{}"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
