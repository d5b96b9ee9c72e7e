// Packing is mostly the same for all CPUs, but a layer may have another form on
// some. So weights are shared by the cache line, at which each piece starts.

#include "Api.h"

#include "llvm/IR/Constants.h"

#include <deque>

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

static constexpr int64_t line = 64;

/// Adds to `stored` the lines of `weights` that it lacks.
static std::vector<WeightRun> addLines(StringRef weights, std::string &stored,
                                       DenseMap<StringRef, int64_t> &places) {
  std::vector<WeightRun> runs;
  bool isFirst = stored.empty();
  for (size_t first = 0; first < weights.size(); first += line) {
    StringRef piece = weights.substr(first, line);
    int64_t next = runs.empty() ? 0 : runs.back().offset + runs.back().bytes;
    int64_t place = next;
    if (!StringRef(stored).substr(next).starts_with(piece)) {
      auto [known, isNew] = places.try_emplace(piece, stored.size());
      // The first weights stay whole, so that small ones need no copy.
      place = isNew || isFirst ? std::ssize(stored) : known->second;
      if (isNew || isFirst)
        stored += piece;
    }
    if (runs.empty() || place != next)
      runs.push_back({place, 0});
    runs.back().bytes += std::ssize(piece);
  }
  return runs;
}

std::vector<std::vector<WeightRun>>
backend::shareWeights(ArrayRef<std::unique_ptr<Module>> modules) {
  auto globals = map_to_vector(modules, [](const auto &module) {
    return module->getNamedGlobal("rnnc_weights");
  });
  auto bytesOf = [](GlobalVariable *global) {
    return int64_t(global->getValueType()->getArrayNumElements());
  };
  // LLVM has just one constant for equal contents.
  if (all_equal(map_range(globals, [](GlobalVariable *global) {
        return global->getInitializer();
      })))
    return {modules.size(), {{0, bytesOf(globals[0])}}};

  std::string stored;
  std::deque<std::string> zeros;
  DenseMap<StringRef, int64_t> places;
  std::vector<std::vector<WeightRun>> runs;
  for (GlobalVariable *global : globals) {
    auto *data = dyn_cast<ConstantDataArray>(global->getInitializer());
    runs.push_back(addLines(data ? data->getRawDataValues()
                                 : zeros.emplace_back(bytesOf(global), '\0'),
                            stored, places));
  }
  Constant *contents = ConstantDataArray::getString(modules[0]->getContext(),
                                                    stored, /*AddNull=*/false);
  for (GlobalVariable *global : globals)
    global->replaceInitializer(contents);
  return runs;
}
