/* Reading a parameter or a submodule of an `nn.Module` at the cost of an ordinary attribute.
 *
 * Through `Module.__getattr__` it costs a Python call and, before 3.12, a discarded AttributeError.
 * So a class that inherits that method gets this function in its slot. If the class is later given
 * another `__getattr__` or `__getattribute__`, CPython puts its own function back. */

#include <Python.h>

/* It needs a private function, so releases that it has not been tried on take the ordinary way. */
#if PY_VERSION_HEX >= 0x030E0000 || defined(Py_GIL_DISABLED)
#define pag_read_members_directly(cls, tables) 0
#else

static PyObject *pag_member_tables, *pag_dunder_getattr;

static PyObject *pag_find_member(PyObject *module, PyObject *name) {
    PyObject *attributes = PyObject_GenericGetDict(module, NULL), *found = NULL;
    if (attributes == NULL)
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pag_member_tables) && found == NULL; i++) {
        PyObject *table = PyDict_GetItem(attributes, PyTuple_GET_ITEM(pag_member_tables, i));
        if (table != NULL && !PyDict_CheckExact(table))
            break; /* another kind of mapping is for `__getattr__` to read */
        found = table == NULL ? NULL : PyDict_GetItem(table, name);
    }
    Py_XINCREF(found);
    Py_DECREF(attributes);
    return found;
}

static PyObject *pag_module_getattro(PyObject *module, PyObject *name) {
    /* The last argument asks for NULL without an error if there is no such attribute. */
    PyObject *found = _PyObject_GenericGetAttrWithDict(module, name, NULL, 1);
    if (found == NULL && !PyErr_Occurred())
        found = pag_find_member(module, name);
    if (found != NULL || PyErr_Occurred())
        return found;
    return PyObject_CallMethodObjArgs((PyObject *)Py_TYPE(module), pag_dunder_getattr, module, name,
                                      NULL);
}

static int pag_read_members_directly(PyObject *cls, PyObject *tables) {
    if (pag_dunder_getattr == NULL) {
        if ((pag_dunder_getattr = PyUnicode_InternFromString("__getattr__")) == NULL)
            return -1;
        pag_member_tables = Py_NewRef(tables);
    }
    ((PyTypeObject *)cls)->tp_getattro = pag_module_getattro;
    PyType_Modified((PyTypeObject *)cls);
    return 0;
}

#endif
