// Products through oneDNN 2 or 3. Its fast primitives are made for fixed sizes,
// so a product has one for each of a few numbers of rows.

#include "OneDnn.h"
#include "rnnc/Runtime/Program.h"

#include <dnnl.h>

using namespace rnnc;

extern "C" const Program rnnc_program;
namespace {
constexpr int64_t heights[] = {1,  2,  3,  4,  5,  6,  8,  10, 12,  16,
                               20, 24, 32, 40, 48, 64, 80, 96, 128, 160};
constexpr int mostHeights = sizeof heights / sizeof *heights + 1;

/// One thread's arguments for one primitive. They point at new data each time.
struct Arguments {
  dnnl_memory_t operands, result, scratchpad;
};

struct Primitive {
  int64_t rows;
  dnnl_primitive_desc_t description;
  dnnl_primitive_t matmul;
  Arguments *ofThreads;
};

/// What serves the pieces of one width.
struct Shape {
  int64_t columns;
  /// From the most rows down.
  Primitive primitives[mostHeights];
  dnnl_memory_t plain;
  dnnl_primitive_t reorder;
};

struct Product : OneDnnProduct {
  int64_t numPieces() const { return (columns + piece - 1) / piece; }
  Shape &shapeOf(int64_t index) {
    return index > 0 && (index + 1) * piece > columns ? last : first;
  }

  OneDnn *owner;
  Shape first, last;
  dnnl_memory_t *pieces;
};

struct Thread {
  dnnl_stream_t stream;
  Pages scratchpad;
};

/// Something to release.
struct Owned {
  Owned *earlier;
  void *object;
  void (*release)(void *);
};

/// A matrix in row-major order, or in whichever oneDNN likes.
struct Matrix {
  Matrix(int64_t rows, int64_t columns, dnnl_format_tag_t order = dnnl_ab) {
    dnnl_dims_t extents = {rows, columns};
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_create_with_tag(&layout, 2, extents, dnnl_f32, order);
  }
  ~Matrix() { dnnl_memory_desc_destroy(layout); }
  dnnl_memory_desc_t layout = nullptr;
#else
    dnnl_memory_desc_init_by_tag(layout, 2, extents, dnnl_f32, order);
  }
  dnnl_memory_desc_t layout[1] = {};
#endif
};

using Layout = decltype(dnnl_primitive_desc_query_md(nullptr, {}, 0));
} // namespace

struct rnnc::OneDnn {
  /// Makes an object through `create`, which takes its address first. After a
  /// failure nothing more is made.
  template <auto Release, typename T, typename... Rest, typename... Given>
  T *make(dnnl_status_t (*create)(T **, Rest...), Given... given) {
    T *object = nullptr;
    failed = failed || create(&object, given...) != dnnl_success;
    return own<Release>(object);
  }
  template <auto Release, typename T> T *own(T *object) {
    auto *entry = static_cast<Owned *>(calloc(1, sizeof(Owned)));
    failed = failed || !object || !entry;
    if (entry) {
      *entry = {latest, static_cast<void *>(object), [](void *one) {
                  // NOLINTNEXTLINE(bugprone-multi-level-*): `free` takes any
                  Release(static_cast<T *>(one));
                }};
      latest = entry;
    }
    return object;
  }
  template <typename T> T *allocate(int64_t count) {
    return own<free>(static_cast<T *>(calloc(count, sizeof(T))));
  }
  dnnl_memory_t makeMemory(Layout layout, void *data) {
    return make<dnnl_memory_destroy>(dnnl_memory_create, layout, engine, data);
  }
  dnnl_primitive_desc_t describe(Layout operands, Layout weights,
                                 Layout result);
  void addPrimitive(Primitive &primitive, int64_t depth, int64_t columns,
                    Layout weights);
  void addShape(Shape &shape, const Product &product, int64_t columns);
  void addProduct(Product &product, const char *weights);

  void *context;
  bool failed;
  Owned *latest;
  dnnl_engine_t engine;
  dnnl_primitive_attr_t attributes;
  int64_t numThreads, scratchpadBytes;
  Thread *threads;
  Product *products;
  /// Room for one piece in row-major order.
  Pages plain;
};

static Layout layoutOf(const Primitive &primitive, dnnl_query_t what) {
  return dnnl_primitive_desc_query_md(primitive.description, what, 0);
}

[[gnu::cold]] dnnl_primitive_desc_t
OneDnn::describe(Layout operands, Layout weights, Layout result) {
#if DNNL_VERSION_MAJOR >= 3
  return make<dnnl_primitive_desc_destroy>(dnnl_matmul_primitive_desc_create,
                                           engine, operands, weights, nullptr,
                                           result, attributes);
#else
  dnnl_matmul_desc_t matmul;
  failed = failed || dnnl_matmul_desc_init(&matmul, operands, weights, nullptr,
                                           result) != dnnl_success;
  return make<dnnl_primitive_desc_destroy>(dnnl_primitive_desc_create, &matmul,
                                           attributes, engine, nullptr);
#endif
}

[[gnu::cold]] void OneDnn::addPrimitive(Primitive &primitive, int64_t depth,
                                        int64_t columns, Layout weights) {
  Matrix operands(primitive.rows, depth), result(primitive.rows, columns);
  primitive.description = describe(operands.layout, weights, result.layout);
  primitive.matmul = make<dnnl_primitive_destroy>(dnnl_primitive_create,
                                                  primitive.description);
  primitive.ofThreads = allocate<Arguments>(numThreads);
  if (failed)
    return;
  Layout scratchpad = layoutOf(primitive, dnnl_query_scratchpad_md);
  if (auto bytes = int64_t(dnnl_memory_desc_get_size(scratchpad));
      bytes > scratchpadBytes)
    scratchpadBytes = bytes;
  for (int64_t thread = 0; thread < numThreads; ++thread)
    primitive.ofThreads[thread] = {makeMemory(operands.layout, nullptr),
                                   makeMemory(result.layout, nullptr),
                                   makeMemory(scratchpad, nullptr)};
}

[[gnu::cold]] void OneDnn::addShape(Shape &shape, const Product &product,
                                    int64_t columns) {
  shape.columns = columns;
  Primitive *next = shape.primitives;
  next->rows = product.rows;
  addPrimitive(*next, product.depth, columns,
               Matrix(product.depth, columns, dnnl_format_tag_any).layout);
  if (failed)
    return;
  Layout weights = layoutOf(*next, dnnl_query_weights_md);
  for (int index = mostHeights - 1; index-- > 0;) {
    if (heights[index] >= product.rows)
      continue;
    (++next)->rows = heights[index];
    addPrimitive(*next, product.depth, columns, weights);
  }
  Matrix given(product.depth, columns);
  shape.plain = makeMemory(given.layout, plain.data);
  shape.reorder = make<dnnl_primitive_destroy>(
      dnnl_primitive_create,
      make<dnnl_primitive_desc_destroy>(dnnl_reorder_primitive_desc_create,
                                        Layout(given.layout), engine, weights,
                                        engine, nullptr));
}

static void check(OneDnn &oneDnn, dnnl_status_t status) {
  if (status != dnnl_success)
    rnnc_fail(oneDnn.context, RNNC_OUT_OF_MEMORY,
              "oneDNN could not run a matrix product");
}

static dnnl_status_t reorder(Product &product, const float *panels) {
  OnThisThread alone;
  auto *plain = reinterpret_cast<float *>(product.owner->plain.data);
  for (int64_t piece = 0; piece < product.numPieces(); ++piece) {
    Shape &shape = product.shapeOf(piece);
    for (int64_t column = 0; column < shape.columns; column += panelWidth)
      for (int64_t k = 0; k < product.depth; ++k, panels += panelWidth)
        __builtin_memcpy(plain + k * shape.columns + column, panels,
                         panelWidth * sizeof(float));
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, shape.plain},
                                   {DNNL_ARG_TO, product.pieces[piece]}};
    if (dnnl_status_t status = dnnl_primitive_execute(
            shape.reorder, product.owner->threads[0].stream, 2, arguments))
      return status;
  }
  return dnnl_success;
}

[[gnu::cold]] static void releasePages(Pages *pages) {
  pages->release();
  free(pages);
}

[[gnu::cold]] void OneDnn::addProduct(Product &product, const char *weights) {
  product.owner = this;
  int64_t count = product.numPieces();
  addShape(product.first, product, count > 1 ? product.piece : product.columns);
  if (&product.shapeOf(count - 1) == &product.last)
    addShape(product.last, product, product.columns % product.piece);
  product.pieces = allocate<dnnl_memory_t>(count);
  Pages *reordered =
      own<releasePages>(static_cast<Pages *>(calloc(1, sizeof(Pages))));
  if (failed)
    return;
  auto layoutAt = [&](int64_t piece) {
    return layoutOf(product.shapeOf(piece).primitives[0],
                    dnnl_query_weights_md);
  };
  auto bytesAt = [&](int64_t piece) {
    return int64_t(dnnl_memory_desc_get_size(layoutAt(piece)));
  };
  failed = !reordered->allocate((count - 1) * bytesAt(0) + bytesAt(count - 1));
  for (int64_t piece = 0; piece < count; ++piece)
    product.pieces[piece] =
        makeMemory(layoutAt(piece), reordered->data + piece * bytesAt(0));
  if (!failed && product.offset != OneDnnProduct::packedInCall)
    failed = reorder(product, reinterpret_cast<const float *>(
                                  weights + product.offset)) != dnnl_success;
}

[[gnu::cold]] bool rnnc::createOneDnn(OneDnn **result, void *context,
                                      int64_t threads, const char *weights) {
  OnThisThread::findControls();
  OnThisThread alone;
  *result = static_cast<OneDnn *>(calloc(1, sizeof(OneDnn)));
  if (!*result)
    return false;
  OneDnn &all = **result;
  const OneDnnProduct *products = rnnc_program.oneDnnProducts;
  int64_t count = rnnc_program.numOneDnnProducts, largestPiece = 0;
  for (int64_t i = 0; i < count; ++i)
    if (products[i].depth * products[i].piece > largestPiece)
      largestPiece = products[i].depth * products[i].piece;
  all.context = context;
  all.numThreads = threads;
  all.failed = !all.plain.allocate(largestPiece * int64_t(sizeof(float)));
  all.engine = all.make<dnnl_engine_destroy>(dnnl_engine_create, dnnl_cpu, 0U);
  all.attributes =
      all.make<dnnl_primitive_attr_destroy>(dnnl_primitive_attr_create);
  all.threads = all.allocate<Thread>(threads);
  all.products = all.allocate<Product>(count + 1);
  if (all.failed || dnnl_primitive_attr_set_scratchpad_mode(
                        all.attributes, dnnl_scratchpad_mode_user))
    return false;
  for (int64_t i = 0; i < threads; ++i)
    all.threads[i].stream = all.make<dnnl_stream_destroy>(
        dnnl_stream_create, all.engine, dnnl_stream_default_flags);
  for (int64_t i = 0; i < count && !all.failed; ++i) {
    static_cast<OneDnnProduct &>(all.products[i]) = products[i];
    all.addProduct(all.products[i], weights);
  }
  for (int64_t i = 0; i < threads && !all.failed; ++i)
    all.failed = !all.threads[i].scratchpad.allocate(all.scratchpadBytes);
  return !all.failed;
}

[[gnu::cold]] void rnnc::destroyOneDnn(OneDnn *oneDnn) {
  if (!oneDnn)
    return;
  for (int64_t i = 0; oneDnn->threads && i < oneDnn->numThreads; ++i)
    oneDnn->threads[i].scratchpad.release();
  while (Owned *entry = oneDnn->latest) {
    if (entry->object)
      entry->release(entry->object);
    oneDnn->latest = entry->earlier;
    free(entry);
  }
  oneDnn->plain.release();
  free(oneDnn);
}

extern "C" void *rnnc_onednn_weights(void *context, int64_t number) {
  return &oneDnnOf(context)->products[number];
}

/// Takes up weights that are packed in each call.
extern "C" void rnnc_onednn_reorder(void *opaque, const float *panels) {
  Product &product = *static_cast<Product *>(opaque);
  check(*product.owner, reorder(product, panels));
}

/// result = operands * the piece of the weights that starts at `firstColumn`.
/// Both have room for the product's most rows, of which some may be spoiled.
extern "C" [[gnu::noinline]] void
rnnc_onednn_product(void *opaque, int64_t thread, int64_t rows,
                    int64_t firstColumn, float *operands, float *result) {
  Product &product = *static_cast<Product *>(opaque);
  int64_t piece = firstColumn / product.piece;
  const Primitive *primitive = product.shapeOf(piece).primitives;
  while (primitive->rows > 1 && primitive[1].rows >= rows)
    ++primitive;
  const Thread &own = product.owner->threads[thread];
  const Arguments &given = primitive->ofThreads[thread];
  dnnl_memory_set_data_handle(given.operands, operands);
  dnnl_memory_set_data_handle(given.result, result);
  dnnl_memory_set_data_handle(given.scratchpad, own.scratchpad.data);
  dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, given.operands},
                                 {DNNL_ARG_WEIGHTS, product.pieces[piece]},
                                 {DNNL_ARG_DST, given.result},
                                 {DNNL_ARG_SCRATCHPAD, given.scratchpad}};
  OnThisThread alone;
  check(*product.owner,
        dnnl_primitive_execute(primitive->matmul, own.stream, 4, arguments));
}

/// result[rows x columns] += left[depth x rows]^T * right[depth x columns].
/// Neither side is used twice, so a primitive would have nothing to prepare.
extern "C" void rnnc_onednn_outer_sum(void *context, int64_t rows,
                                      int64_t columns, int64_t depth,
                                      const float *left, int64_t leftStride,
                                      const float *right, int64_t rightStride,
                                      float *result) {
  OnThisThread alone;
  check(*oneDnnOf(context),
        dnnl_sgemm('T', 'N', rows, columns, depth, 1, left, leftStride, right,
                   rightStride, 1, result, columns));
}
