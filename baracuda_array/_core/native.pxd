# The functions of native.py, for compiled callers.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.contextvars cimport get_value
from cpython.list cimport PyList_New
from cpython.weakref cimport PyWeakref_NewRef

cdef extern from "native.h":
    ctypedef struct PyVarObject
    void Py_SET_SIZE(PyVarObject*, Py_ssize_t)
    void PyObject_GC_UnTrack(void*)
    bint PyObject_GC_IsFinalized(object)
    object referent(object)
    long long mixed(size_t, size_t, size_t, size_t)
    Py_ssize_t clipped(object) except? -1
    long long integer_at(object, Py_ssize_t) except? -1
    int range_of(object, Py_ssize_t, Py_ssize_t*, Py_ssize_t*, Py_ssize_t*) except -1
    int put_operand(bytearray, Py_ssize_t, Py_ssize_t, object, long long) except -1
    int put_integer(object, Py_ssize_t, long long) except -1

cdef extern from "launch_queue.h" nogil:
    ctypedef void* LaunchKernel
    ctypedef struct LaunchQueue:
        pass
    ctypedef struct Launch:
        void* function
        void* stream
        unsigned blocks, layers, threads, shared
    int make_launch(LaunchKernel, const Launch*, const char*)
    LaunchQueue* queue_new(size_t, size_t, size_t)
    bint queue_push(LaunchQueue*, const Launch*, const char*, size_t)
    bint queue_is_empty(LaunchQueue*)
    int queue_drain(LaunchQueue*)


cdef inline bint is_compiled() noexcept:
    return True


cdef inline object weak(item):
    return PyWeakref_NewRef(item, None)


cdef inline object follow(reference):
    return None if reference is None else referent(reference)


cdef inline void untrack(item) noexcept:
    PyObject_GC_UnTrack(<void*>item)


cdef inline bint is_finalized(item) noexcept:
    return PyObject_GC_IsFinalized(item)


cdef inline object value_in(variable):
    return get_value(variable)


cdef inline long long clamp(number, long long low, long long high) except? -1:
    return max(low, min(clipped(number), high))


cdef inline (Py_ssize_t, Py_ssize_t, Py_ssize_t) slice_range(index, Py_ssize_t length) except *:
    cdef Py_ssize_t first = 0, step = 0, count = 0
    range_of(index, length, &first, &count, &step)
    return first, count, step


cdef inline long long mix(a, b, c, long long number) noexcept:
    return mixed(<size_t><void*>a, <size_t><void*>b, <size_t><void*>c, <size_t>number)


cdef inline list roomy_list():
    items = PyList_New(32)
    Py_SET_SIZE(<PyVarObject*><void*>items, 0)
    return items


cdef inline bytes bytes_at(size_t address, Py_ssize_t count):
    return (<const char*>address)[:count]


cdef inline bytearray copy_bytes(bytearray data):
    return PyByteArray_FromStringAndSize(PyByteArray_AS_STRING(data), len(data))


cdef inline Launch _launch(function, size_t stream, shape) except *:
    return Launch(
        <void*><size_t>function, <void*>stream, integer_at(shape, 0), integer_at(shape, 1), integer_at(shape, 2),
        integer_at(shape, 3),
    )


cdef inline long long launch_kernel(size_t entry, function, size_t stream, shape, bytearray data) except? -1:
    cdef Launch launch = _launch(function, stream, shape)
    cdef const char* arguments = PyByteArray_AS_STRING(data)
    with nogil:
        return make_launch(<LaunchKernel>entry, &launch, arguments)


cdef inline long long new_queue(size_t entry, size_t set_context, size_t context) noexcept:
    return <size_t>queue_new(entry, set_context, context)


cdef inline bint push_launch(size_t queue, function, size_t stream, shape, bytearray data) except -1:
    cdef Launch launch = _launch(function, stream, shape)
    return queue_push(<LaunchQueue*>queue, &launch, PyByteArray_AS_STRING(data), len(data))


cdef inline long long drain(size_t queue) noexcept:
    if not queue or queue_is_empty(<LaunchQueue*>queue):
        return 0
    with nogil:
        return queue_drain(<LaunchQueue*>queue)
