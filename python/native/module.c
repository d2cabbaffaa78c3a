#include "native.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "feedline._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || create_memory_type() < 0 ||
        PyModule_AddStringConstant(module, "VERSION", fl_version()) < 0 ||
        PyModule_AddFunctions(module, batch_methods) < 0 ||
        PyModule_AddFunctions(module, callback_methods) < 0 ||
        PyModule_AddFunctions(module, dataset_methods) < 0 ||
        PyModule_AddFunctions(module, file_methods) < 0 ||
        PyModule_AddFunctions(module, loader_methods) < 0 ||
        PyModule_AddFunctions(module, preprocessor_methods) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    return module;
}
