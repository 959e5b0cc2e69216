# See Note [The slab] and Note [Sparse counting]. A module must `join_slab` before it uses these.

from cpython.object cimport PyObject, PyTypeObject, visitproc


cdef extern from "pyautograd/_C/memory/objects.h":
    const Py_ssize_t SLAB_LARGEST

    int join_slab "slab_join"(object capsule) except -1
    void* slab_allocate(size_t nbytes)
    void slab_free(void* block)
    PyObject* init_object "pag_init_object"(void* memory, PyTypeObject* cls)
    void expect_graph "pag_expect_graph"(Py_ssize_t nodes)
    void prefetch_earlier "pag_prefetch_earlier"(void* instance)

    # For static types that the collector tracks.
    void keep_in_slab "pag_keep_in_slab"(object cls)
    bint is_in_slab "pag_is_in_slab"(PyObject* instance)
    object copy_blank "pag_copy_blank"(PyObject* blank, size_t size, int nones)
    int nones_in "pag_nones_in"(object blank)

    # A deallocator untracks its object, lets go of each field, counts the Nones, and frees it.
    void set_deallocator "pag_set_deallocator"(object cls, void* function)
    void untrack "PyObject_GC_UnTrack"(PyObject* instance)
    void let_go "pag_let_go"(PyObject* field, int* nones)
    void count_nones "pag_count_nones"(int change)
    void free_object "pag_free_object"(PyObject* instance)

    void set_traverser "pag_set_traverser"(object cls, void* function)
    int visit_tracked "pag_visit_tracked"(PyObject** fields, int count, visitproc visit, void* arg)
