/* The parts of native.pxd that read CPython's objects directly. Each has a quick way for the usual case. */
#include <Python.h>

/* Every few lines of compiled code can raise. Marked so, those ways move out of the lines of the cache that it runs. */
#define COLD __attribute__((cold))
COLD PyObject* PyErr_Format(PyObject*, const char*, ...);
COLD void PyErr_SetString(PyObject*, const char*);
COLD static void __Pyx_AddTraceback(const char*, int, int, const char*);

static inline PyObject* referent(PyObject* reference) {
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* found;
  return PyWeakref_GetRef(reference, &found) ? found : Py_NewRef(Py_None);
#else
  return Py_NewRef(PyWeakref_GET_OBJECT(reference));
#endif
}

static inline long long mixed(size_t a, size_t b, size_t c, size_t number) {
  return (a + 31 * b + 961 * c + 1000003 * number) * 0x9E3779B97F4A7C15ull >> 28;
}

/* Whether `item` is an int of one digit, which is then put in `value`. */
static inline int is_small(PyObject* item, Py_ssize_t* value) {
  if (!PyLong_CheckExact(item)) return 0;
#if PY_VERSION_HEX >= 0x030C0000
  if (!PyUnstable_Long_IsCompact((PyLongObject*)item)) return 0;
  *value = PyUnstable_Long_CompactValue((PyLongObject*)item);
#else
  if (Py_SIZE(item) < -1 || Py_SIZE(item) > 1) return 0;
  *value = Py_SIZE(item) ? Py_SIZE(item) * (Py_ssize_t)((PyLongObject*)item)->ob_digit[0] : 0;
#endif
  return 1;
}

static inline Py_ssize_t clipped(PyObject* number) {
  Py_ssize_t value;
  return is_small(number, &value) ? value : PyNumber_AsSsize_t(number, NULL);
}

/* An address has two digits, and CPython converts those quickly only to a `long`. */
static inline long long as_integer(PyObject* item) {
  Py_ssize_t value;
  return is_small(item, &value) ? value : sizeof(long) == 8 ? PyLong_AsLong(item) : PyLong_AsLongLong(item);
}

static inline long long integer_at(PyObject* items, Py_ssize_t position) {
  if (PyTuple_CheckExact(items) && (size_t)position < (size_t)PyTuple_GET_SIZE(items))
    return as_integer(PyTuple_GET_ITEM(items, position));
  if (PyList_CheckExact(items) && (size_t)position < (size_t)PyList_GET_SIZE(items))
    return as_integer(PyList_GET_ITEM(items, position));
  PyObject* item = PySequence_GetItem(items, position);
  long long result = item ? PyLong_AsLongLong(item) : -1;
  Py_XDECREF(item);
  return result;
}

static inline int range_of(PyObject* index, Py_ssize_t length, Py_ssize_t* first, Py_ssize_t* count, Py_ssize_t* step) {
  PySliceObject* s = (PySliceObject*)index;
  Py_ssize_t start = 0, stop = length;
  if (!PySlice_Check(index)) return PyErr_BadArgument() - 1;
  if (s->step != Py_None || !(s->start == Py_None || is_small(s->start, &start)) ||
      !(s->stop == Py_None || is_small(s->stop, &stop)))
    return PySlice_GetIndicesEx(index, length, first, &stop, step, count);
  start = start < 0 ? Py_MAX(start + length, 0) : Py_MIN(start, length);
  stop = stop < 0 ? stop + length : Py_MIN(stop, length);
  *first = start, *count = Py_MAX(stop - start, 0), *step = 1;
  return 0;
}

static inline int put_operand(PyObject* arguments, Py_ssize_t at, Py_ssize_t size, PyObject* operand, long long shift) {
  int is_scalar = PyBytes_Check(operand);
  if (at < 0 || size < 0 || (!is_scalar && size != 8) || at + size > PyByteArray_GET_SIZE(arguments))
    return PyErr_BadArgument() - 1;
  char* place = PyByteArray_AS_STRING(arguments) + at;
  if (is_scalar) return memcpy(place, PyBytes_AS_STRING(operand), Py_MIN(size, PyBytes_GET_SIZE(operand))), 0;
  long long address = as_integer(operand);
  if (address == -1 && PyErr_Occurred()) return -1;
  address += shift;
  return memcpy(place, &address, 8), 0;
}

static inline int put_integer(PyObject* target, Py_ssize_t position, long long value) {
  Py_ssize_t known;
  if (PyMemoryView_Check(target) && !position) {
    Py_buffer* view = PyMemoryView_GET_BUFFER(target);
    unsigned word = (unsigned)value;
    int fits = *view->format == 'I' ? value == word : value == (int)word;
    if (view->len == 4 && fits) return memcpy(view->buf, &word, 4), 0;
  } else if (PyList_CheckExact(target) && (size_t)position < (size_t)PyList_GET_SIZE(target)) {
    if (is_small(PyList_GET_ITEM(target, position), &known) && known == value) return 0;
  }
  PyObject* item = PyLong_FromLongLong(value);
  PyObject* index = item ? PyLong_FromSsize_t(position) : NULL;
  int status = index ? PyObject_SetItem(target, index, item) : -1;
  Py_XDECREF(item);
  Py_XDECREF(index);
  return status;
}
