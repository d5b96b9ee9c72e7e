// rnnc._native: runs compiled libraries on NumPy and DLPack arrays.

#include "rnnc/Loader/Library.h"

#include <algorithm>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <sys/mman.h>

namespace nb = nanobind;
using namespace rnnc;

using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

static nb::dlpack::dtype dtypeOf(const rnnc_tensor &tensor) {
  switch (tensor.type) {
  case RNNC_UINT8:
    return nb::dtype<uint8_t>();
  case RNNC_INT8:
    return nb::dtype<int8_t>();
  case RNNC_UINT16:
    return nb::dtype<uint16_t>();
  case RNNC_INT16:
    return nb::dtype<int16_t>();
  case RNNC_INT32:
    return nb::dtype<int32_t>();
  case RNNC_INT64:
    return nb::dtype<int64_t>();
  case RNNC_BOOL:
    return nb::dtype<bool>();
  case RNNC_UINT32:
    return nb::dtype<uint32_t>();
  case RNNC_UINT64:
    return nb::dtype<uint64_t>();
  default:
    return nb::dtype<float>();
  }
}

static std::string nameOf(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  auto code = static_cast<Code>(type.code);
  if (code == Code::Bool)
    return "bool";
  return (code == Code::Int    ? "int"
          : code == Code::UInt ? "uint"
                               : "float") +
         std::to_string(type.bits);
}

/// Takes an array as it is if it can; otherwise Python converts or refuses it.
static Dense denseInput(const rnnc_tensor &tensor, nb::handle value) {
  Dense array;
  if (nb::try_cast(value, array, /*convert=*/false) && array.is_valid() &&
      array.dtype() == dtypeOf(tensor))
    return array;
  return nb::cast<Dense>(
      nb::module_::import_("rnnc._arrays")
          .attr("convert")(tensor.name, value, nameOf(dtypeOf(tensor))));
}

static nb::ndarray<nb::numpy> newOutput(const rnnc_tensor &tensor,
                                        const std::vector<int64_t> &shape) {
  std::vector<size_t> extents(shape.begin(), shape.end());
  size_t bytes = dtypeOf(tensor).bits / 8;
  for (size_t extent : extents)
    bytes *= extent;
  // Threads that split a row then write to cache lines of their own.
  constexpr std::align_val_t line{64};
  void *data = operator new(bytes, line);
  // Fresh small pages would cost a fault each, in every call.
  constexpr size_t page = 4096, leastForHugePages = 4 << 20;
  if (size_t skipped = -reinterpret_cast<uintptr_t>(data) % page;
      bytes >= leastForHugePages)
    madvise(static_cast<char *>(data) + skipped, bytes - skipped,
            MADV_HUGEPAGE);
  nb::capsule owner(data,
                    [](void *old) noexcept { operator delete(old, line); });
  return {data,  extents.size(), extents.data(),
          owner, nullptr,        dtypeOf(tensor)};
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
                    const nb::dict &namedSizes) {
  size_t numInputs = library.inputs().size();
  std::vector<Dense> inputs(numInputs);
  for (auto [name, value] : given) {
    size_t index = library.inputIndex(nb::str(name).c_str());
    inputs[index] = denseInput(library.inputs()[index], value);
  }
  std::vector<int64_t> sizes = givenSizes(library, namedSizes);
  std::vector<void *> tensors;
  for (size_t i = 0; i < numInputs; ++i) {
    if (!inputs[i].is_valid())
      throw LibraryError("input '" + std::string(library.inputs()[i].name) +
                         "' is missing");
    library.bindShape(i, {inputs[i].shape_ptr(), inputs[i].ndim()}, sizes);
    tensors.push_back(const_cast<void *>(inputs[i].data()));
  }
  for (size_t i = 0; i < sizes.size(); ++i)
    if (sizes[i] < 0)
      throw LibraryError("no input shows the size '" +
                         std::string(library.descriptor().size_names[i]) +
                         "'; pass it in `sizes`");
  library.reserve(sizes);

  nb::dict results;
  for (const rnnc_tensor &output : library.outputs()) {
    auto array = newOutput(output, library.shapeOf(tensors.size(), sizes));
    tensors.push_back(array.data());
    results[output.name] = array.cast();
  }
  {
    nb::gil_scoped_release released;
    library.run(sizes, tensors.data());
  }
  return results;
}

static nb::list namesOf(std::span<const rnnc_tensor> tensors) {
  nb::list names;
  for (const rnnc_tensor &tensor : tensors)
    names.append(tensor.name);
  return names;
}

NB_MODULE(_native, module) {
  nb::exception<LibraryError> error(module, "Error");
  nb::class_<Library>(module, "Library")
      .def(nb::init<const std::string &, int>())
      .def("backward",
           [](Library &library, const nb::dict &given) {
             return run(library.backward(), given, nb::dict());
           })
      .def("input_names",
           [](const Library &library) { return namesOf(library.inputs()); })
      .def("output_names",
           [](const Library &library) { return namesOf(library.outputs()); })
      .def("run", run)
      .def("reset", &Library::reset, nb::call_guard<nb::gil_scoped_release>());
}
