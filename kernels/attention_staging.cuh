// Copies an array of four axes into row-major order, with zeros that fill each row to whole packs of 16 bytes.
// A thread writes one pack. Axis 3 of `extents` counts packs.

extern "C" __global__ void __launch_bounds__(THREADS) stage(const Args p) {
  const index_t pack = index_t(blockIdx.x) * THREADS + threadIdx.x;
  if (pack >= p.packs) return;
  Point point;
  point.locate<0, RANK>(pack, p.extents, p.length);
  const T* from = p.from;
  EACH(axis, RANK) from += point.i[axis] * p.strides[axis];
  Vector<T> values;
  load_strided(values, from, p.strides[3], {0, point.count});
  store_vector(p.to + pack * WIDTH, values, {0, WIDTH});
}
