// wgmma on 16-bit operands, after the PTX ISA. A part of runtime.cpp.
//
// The sums change only when a product is waited for. Even lanes read the operands when it starts and odd lanes when it
// is waited for, so they must be in place for all that time.
#pragma once

namespace {

// The 16 elements of row `i` of the matrix that `descriptor` describes.
void read_row(float* to, Format format, unsigned long long descriptor, bool transposed, unsigned i) {
  const auto field = [&](int bit) { return unsigned(descriptor >> bit & 0x3fff) << 4; };
  const unsigned start = field(0), leading = field(16), stride = field(32), mode = descriptor >> 62;
  if (descriptor & 0x3fffc000c000c000) fail("a matrix descriptor has a base offset or reserved bits");
  if (!mode) fail("only swizzled matrices can be multiplied here");
  // Modes 1, 2 and 3 swizzle 128, 64 and 32 bytes.
  const unsigned bytes = 256 >> mode, count = bytes / 2;
  for (unsigned k = 0; k < 16; k++) {
    const unsigned address = start + (transposed ? i % count * 2 + i / count * leading + k % 8 * bytes + k / 8 * stride
                                                 : i % 8 * bytes + i / 8 * stride + k * 2);
    const char* const at = dynamic_end - MAX_DYNAMIC + (address ^ (address >> 7) % (bytes / 16) << 4);
    if (at < dynamic_shared_memory || at >= dynamic_end) fail("illegal address in shared memory");
    to[k] = element(format, at, 0);
  }
}

void compute_terms(Product& product) {
  const unsigned warp = threadIdx.x / 32 % 4, lane = threadIdx.x % 32;
  float column[16], (&rows)[2][16] = product.rows;
  for (unsigned half = 0; half < 2 && product.a; half++)
    read_row(rows[half], product.format, product.a, product.transposed_a, 16 * warp + lane / 4 + 8 * half);
  for (unsigned j = 0; j < product.columns / 4; j++) {
    read_row(column, product.format, product.b, product.transposed_b, j / 2 * 8 + lane % 4 * 2 + j % 2);
    for (unsigned half = 0; half < 2; half++) {
      double sum = 0;
      for (unsigned k = 0; k < 16; k++) sum += double(rows[half][k]) * column[k];
      product.terms[j / 2 * 4 + half * 2 + j % 2] = sum;
    }
  }
}

}  // namespace

void publish_to_products() { fibers[threadIdx.x].unpublished = false; }

// Without a descriptor `a`, the left operand is in the lanes' `fragments`.
void multiply_in_group(Format format, float* sums, unsigned columns, unsigned long long a, unsigned long long b,
                       bool transposed_a, bool transposed_b, const unsigned* fragments) {
  Fiber& self = fibers[threadIdx.x];
  if (blockDim.x % 128) fail("a block has only part of a warp group");
  if (self.unpublished) fail("a copy was not fenced before a product");
  self.products.push_back({format, sums, columns, a, b, transposed_a, transposed_b, self.product_batches});
  struct Offer { Product* product; const unsigned* a; };
  if (fragments)
    for_whole_warp(Offer{&self.products.back(), fragments}, [&](const Offer* lanes) {
      for (unsigned lane = 0; lane < 32; lane++)
        for (unsigned half = 0; half < 2; half++)
          for (unsigned k = 0; k < 16; k++) {
            const unsigned* holder = lanes[lane / 4 * 4 + k % 8 / 2].a;
            lanes[lane].product->rows[half][k] = element(format, holder + half + k / 8 * 2, k % 2);
          }
    });
  if (threadIdx.x % 2 == 0) compute_terms(self.products.back());
}

void close_products() { fibers[threadIdx.x].product_batches++; }

void finish_products(unsigned batches_left) {
  Fiber& self = fibers[threadIdx.x];
  auto product = self.products.begin();
  for (; product != self.products.end() && self.product_batches - product->batch > batches_left; ++product) {
    if (threadIdx.x % 2) compute_terms(*product);
    for (unsigned i = 0; i < product->columns / 2; i++) product->sums[i] += product->terms[i];
  }
  self.products.erase(self.products.begin(), product);
}
