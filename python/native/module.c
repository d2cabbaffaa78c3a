#include "native.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "feedline._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyMethodDef *all[] = {actor_methods,  process_methods,     array_methods,
                          batch_methods,  callback_methods,    dataset_methods,
                          file_methods,   filesystem_methods,  loader_methods,
                          pass_methods,   pickle_methods,      preprocessor_methods,
                          state_methods,  pinned_pool_methods, staging_methods,
                          kept_methods,   nested_methods,      list_methods,
                          result_methods, feeder_methods,      step_runner_methods};
    set_fallback_filesystem();
    PyObject *module = PyModule_Create(&definition);
    bool failed = !module || create_memory_type() < 0 ||
                  PyModule_AddStringConstant(module, "VERSION", fl_version()) < 0;
    for (size_t i = 0; !failed && i < sizeof all / sizeof all[0]; i++)
        failed = PyModule_AddFunctions(module, all[i]) < 0;
    if (failed)
        Py_CLEAR(module);
    return module;
}
