// rnnc._native: runs compiled libraries on arrays.

#include "State.h"

#include <algorithm>
#include <cstring>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <numeric>

namespace nb = nanobind;
using namespace rnnc;

namespace {
struct ElementType {
  int code;
  /// NumPy's name, and the buffer protocol's letters.
  const char *name, *formats;
  Py_ssize_t bytes;
  nb::handle dtype;
};
} // namespace

static ElementType elementTypes[] = {
    {RNNC_FLOAT32, "float32", "f", 4}, {RNNC_BOOL, "bool", "?", 1},
    {RNNC_INT8, "int8", "b", 1},       {RNNC_UINT8, "uint8", "B", 1},
    {RNNC_INT16, "int16", "h", 2},     {RNNC_UINT16, "uint16", "H", 2},
    {RNNC_INT32, "int32", "i", 4},     {RNNC_UINT32, "uint32", "I", 4},
    {RNNC_INT64, "int64", "lq", 8},    {RNNC_UINT64, "uint64", "LQ", 8},
    {RNNC_FLOAT16, "float16", "e", 2}, {RNNC_FLOAT64, "float64", "d", 8}};
static nb::handle allocate, allocateAligned, allocateUntouched;

// Arrays come and go by Python's buffer protocol, whose overhead is small
// even beside a small model's call.

namespace {
class Buffer {
public:
  Buffer() = default;
  Buffer(const Buffer &) = delete;
  ~Buffer() { PyBuffer_Release(&view); }

  /// False unless `array` is dense and aligned, with elements of `type`.
  bool acquire(nb::handle array, const ElementType &type) {
    PyBuffer_Release(&view);
    if (PyObject_GetBuffer(array.ptr(), &view,
                           PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
      PyErr_Clear();
      return false;
    }
    return view.itemsize == type.bytes && std::strlen(view.format) == 1 &&
           std::strchr(type.formats, view.format[0]);
  }

  Py_buffer view = {};
};
} // namespace

static const ElementType &typeOf(const rnnc_tensor &tensor) {
  return *std::ranges::find(elementTypes, tensor.type, &ElementType::code);
}

/// Takes an array as it is if it can; otherwise Python converts or refuses it.
static void acquireInput(Buffer &buffer, const rnnc_tensor &tensor,
                         nb::handle value) {
  const ElementType &type = typeOf(tensor);
  if (!buffer.acquire(value, type) &&
      !buffer.acquire(
          nb::module_::import_("rnnc._arrays")
              .attr("convert")("input '" + std::string(tensor.name) + "'",
                               value, type.name),
          type))
    throw LibraryError("input '" + std::string(tensor.name) + "': not dense");
}

/// Whether the lengths among a call's `inputs` leave over half of its steps
/// out.
static bool isMostlyPadding(const Library &library,
                            std::span<const Buffer> inputs,
                            const std::vector<int64_t> &sizes) {
  for (size_t i = 0; i < library.inputs().size(); ++i) {
    const rnnc_tensor &input = library.inputs()[i];
    if (input.max_length_size < 0 || input.type != RNNC_INT32)
      continue;
    std::span lengths(static_cast<const int32_t *>(inputs[i].view.buf),
                      inputs[i].view.len / sizeof(int32_t));
    if (2 * std::reduce(lengths.begin(), lengths.end(), int64_t(0)) <
        std::ssize(lengths) * sizes[input.max_length_size])
      return true;
  }
  return false;
}

/// What training saves of a ragged batch fills only the start of its room.
static nb::object newOutput(const rnnc_tensor &tensor,
                            const std::vector<int64_t> &shape, bool isSparse) {
  int64_t count =
      std::reduce(shape.begin(), shape.end(), int64_t(1), std::multiplies());
  constexpr int64_t leastAligned = 4096, leastUntouched = 1 << 18;
  nb::handle maker = count < leastAligned ? allocate : allocateAligned;
  if (isSparse && count >= leastUntouched &&
      std::string_view(tensor.name).starts_with("saved/"))
    maker = allocateUntouched;
  return maker(shape, typeOf(tensor).dtype);
}

/// The outputs had room for the guesses of the sizes.
static void trimOutputs(nb::dict &results, const Library &library,
                        const std::vector<int64_t> &sizes) {
  nb::object view = nb::module_::import_("numpy").attr("ndarray");
  size_t index = library.inputs().size();
  for (const rnnc_tensor &output : library.outputs())
    results[output.name] = view(library.shapeOf(index++, sizes),
                                typeOf(output).dtype, results[output.name]);
}

static std::vector<int64_t> givenSizes(const Library &library,
                                       const nb::dict &given) {
  std::vector<int64_t> sizes = library.unknownSizes();
  std::span names(library.descriptor().size_names, sizes.size());
  for (auto [key, value] : given) {
    std::string name = nb::str(key).c_str();
    size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size())
      throw LibraryError("the model has no size '" + name + "'");
    if (!nb::try_cast(value, sizes[index]) || sizes[index] < 0)
      throw LibraryError("size '" + name +
                         "' must be a whole number from 0 up");
  }
  return sizes;
}

static nb::dict run(Library &library, const nb::dict &given,
                    const nb::dict &namedSizes,
                    nb::handle streams = nb::none()) {
  std::vector<void *> pointers;
  Library::States states;
  if (!streams.is_none())
    states = pointers =
        python::bytesOfStates(library, nb::cast<nb::tuple>(streams));
  size_t numInputs = library.inputs().size();
  std::vector<Buffer> buffers(numInputs + library.outputs().size());
  for (auto [name, value] : given) {
    size_t index = library.inputIndex(nb::str(name).c_str());
    acquireInput(buffers[index], library.inputs()[index], value);
  }
  std::vector<int64_t> sizes = givenSizes(library, namedSizes);
  std::vector<void *> tensors;
  for (size_t i = 0; i < numInputs; ++i) {
    const Py_buffer &view = buffers[i].view;
    if (!view.obj)
      throw LibraryError("input '" + std::string(library.inputs()[i].name) +
                         "' is missing");
    library.bindShape(i, {view.shape, static_cast<size_t>(view.ndim)}, sizes);
    tensors.push_back(view.buf);
  }
  if (library.numFoundSizes() > 0) {
    nb::gil_scoped_release released;
    library.guessSizes(sizes);
  }
  for (size_t i = 0; i < sizes.size(); ++i)
    if (sizes[i] < 0)
      throw LibraryError("no input shows the size '" +
                         std::string(library.descriptor().size_names[i]) +
                         "'; pass it in `sizes`");

  nb::dict results;
  bool isSparse =
      library.hasGradients() && isMostlyPadding(library, buffers, sizes);
  for (bool isDone = false; !isDone;) {
    {
      nb::gil_scoped_release released; // It may wait for another thread's call.
      library.reserve(sizes);
    }
    tensors.resize(numInputs);
    for (const rnnc_tensor &output : library.outputs()) {
      nb::object array =
          newOutput(output, library.shapeOf(tensors.size(), sizes), isSparse);
      Buffer &buffer = buffers[tensors.size()];
      buffer.acquire(array, typeOf(output));
      tensors.push_back(buffer.view.buf);
      results[output.name] = array;
    }
    nb::gil_scoped_release released;
    isDone = library.run(sizes, tensors.data(), states);
  }
  if (library.numFoundSizes() > 0)
    trimOutputs(results, library, sizes);
  return results;
}

/// The arrays are dense float32 by now.
static void setWeights(Library &library, const nb::dict &given) {
  std::vector<Buffer> buffers(given.size());
  std::vector<Library::Weight> weights;
  for (auto [name, array] : given) {
    Buffer &buffer = buffers[weights.size()];
    if (!buffer.acquire(array, elementTypes[0]))
      throw LibraryError("a weight is not a dense array of float32");
    const Py_buffer &view = buffer.view;
    weights.push_back({nb::str(name).c_str(),
                       {view.shape, view.shape + view.ndim},
                       static_cast<const float *>(view.buf)});
  }
  nb::gil_scoped_release released;
  library.setWeights(weights);
}

static nb::dict shapesOfWeights(const Library &library) {
  nb::dict shapes;
  for (const rnnc_tensor &weight : library.weights())
    shapes[weight.name] = nb::tuple(
        nb::cast(std::vector(weight.shape, weight.shape + weight.rank)));
  return shapes;
}

static nb::list namesOf(std::span<const rnnc_tensor> tensors) {
  nb::list names;
  for (const rnnc_tensor &tensor : tensors)
    names.append(tensor.name);
  return names;
}

NB_MODULE(_native, module) {
  // A model that a global or a graph still holds at exit is no leak.
  nb::set_leak_warnings(false);
  nb::exception<LibraryError> error(module, "Error");
  nb::module_ numpy = nb::module_::import_("numpy");
  for (ElementType &type : elementTypes)
    type.dtype = numpy.attr("dtype")(type.name).release();
  allocate = nb::object(numpy.attr("empty")).release();
  nb::module_ memory = nb::module_::import_("rnnc._memory");
  allocateAligned = nb::object(memory.attr("empty_aligned")).release();
  allocateUntouched = nb::object(memory.attr("empty_untouched")).release();
  python::defineState(module);
  nb::class_<Library>(module, "Library")
      .def(nb::init<const std::string &, int>())
      .def("backward",
           [](Library &library, const nb::dict &given) {
             return run(library.backward(), given, nb::dict());
           })
      .def("evaluate",
           [](Library &library, const nb::dict &given) {
             return run(library.evaluation(), given, nb::dict());
           })
      .def("input_names",
           [](const Library &library) { return namesOf(library.inputs()); })
      .def("output_names",
           [](const Library &library) { return namesOf(library.outputs()); })
      .def("run", run, nb::arg(), nb::arg(), nb::arg().none())
      .def("new_state", python::newState, nb::arg().none())
      .def("weight_shapes", shapesOfWeights)
      .def("set_weights", setWeights)
      .def("reset", &Library::reset, nb::call_guard<nb::gil_scoped_release>());
}
