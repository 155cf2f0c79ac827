# The functions of native.py, for compiled callers.

from cpython.contextvars cimport get_value
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.weakref cimport PyWeakref_NewRef

cdef extern from *:
    """
    static PyObject* referent(PyObject* reference) {
    #if PY_VERSION_HEX >= 0x030D0000
      PyObject* found;
      return PyWeakref_GetRef(reference, &found) ? found : Py_NewRef(Py_None);
    #else
      return Py_XNewRef(PyWeakref_GetObject(reference));
    #endif
    }
    static long long mixed(size_t a, size_t b, size_t c, size_t number) {
      return (a + 31 * b + 961 * c + 1000003 * number) * 0x9E3779B97F4A7C15ull >> 28;
    }
    """
    void PyObject_GC_UnTrack(void*)
    object referent(object)
    Py_ssize_t clipped "PyNumber_AsSsize_t"(object, void*) except? -1
    long long mixed(size_t, size_t, size_t, size_t)

ctypedef int (*Launch)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, const char**, void*
) noexcept nogil


cdef inline bint is_compiled() noexcept:
    return True


cdef inline object weak(item):
    return PyWeakref_NewRef(item, None)


cdef inline object follow(reference):
    return None if reference is None else referent(reference)


cdef inline void untrack(item) noexcept:
    PyObject_GC_UnTrack(<void*>item)


cdef inline object value_in(variable):
    return get_value(variable)


cdef inline long long clamp(number, long long low, long long high) except? -1:
    return max(low, min(clipped(number, NULL), high))


cdef inline long long remainder_of_16(address) except -1:
    return PyLong_AsUnsignedLongLongMask(address) % 16


cdef inline (Py_ssize_t, Py_ssize_t, Py_ssize_t) slice_range(index, Py_ssize_t length) except *:
    cdef Py_ssize_t first, stop, step, count
    PySlice_GetIndicesEx(index, length, &first, &stop, &step, &count)
    return first, count, step


cdef inline long long mix(a, b, c, long long number) noexcept:
    return mixed(<size_t><void*>a, <size_t><void*>b, <size_t><void*>c, <size_t>number)


cdef inline long long launch_kernel(
    size_t entry, size_t function, unsigned blocks, unsigned layers, unsigned threads, unsigned shared, size_t stream,
    bytes data,
) except? -1:
    cdef const char* parameter = data
    with nogil:
        return (<Launch>entry)(<void*>function, blocks, layers, 1, threads, 1, 1, shared, <void*>stream, &parameter, NULL)
