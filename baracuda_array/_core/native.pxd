# The functions of native.py, for compiled callers.

ctypedef int (*Launch)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, const char**, void*
) noexcept nogil


cdef inline bint is_compiled() noexcept:
    return True


cdef inline long long launch_kernel(
    size_t entry, size_t function, unsigned blocks, unsigned layers, unsigned threads, unsigned shared, size_t stream,
    bytes data,
) except? -1:
    cdef const char* parameter = data
    with nogil:
        return (<Launch>entry)(<void*>function, blocks, layers, 1, threads, 1, 1, shared, <void*>stream, &parameter, NULL)
