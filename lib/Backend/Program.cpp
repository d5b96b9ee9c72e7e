// The constant `rnnc_program`, which describes a model to the runtime.

#include "Api.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

namespace {
class ProgramBuilder {
public:
  ProgramBuilder(Module &module, const Interface &interface)
      : module(module), interface(interface), signature(interface.signature),
        streams(signature), builder(module.getContext()),
        null(Constant::getNullValue(builder.getPtrTy())) {}
  Constant *describeProgram(const Processor &processor,
                            ArrayRef<WeightRun> runs);

private:
  Constant *table(ArrayRef<Constant *> items);
  /// Of structs that hold only 64-bit integers.
  template <typename Row> Constant *numbers(ArrayRef<Row> rows) {
    return table(map_to_vector(
        ArrayRef(reinterpret_cast<const int64_t *>(rows.data()),
                 rows.size() * sizeof(Row) / sizeof(int64_t)),
        [&](int64_t field) -> Constant * { return builder.getInt64(field); }));
  }
  Constant *string(StringRef text) {
    return builder.CreateGlobalString(text, "", 0, &module);
  }
  Constant *function(StringRef name, bool isOffered = true) {
    return isOffered ? module.getFunction(("rnnc_" + name).str()) : null;
  }
  /// A table of the generated code, or null, and the number of its rows.
  std::array<Constant *, 2> generated(StringRef name, size_t rowBytes);
  Constant *describe(const Signature::Tensor &tensor);
  Constant *describeModel();
  bool calls(StringRef name) const;

  Module &module;
  const Interface &interface;
  const Signature &signature;
  StreamLayout streams;
  IRBuilder<> builder;
  Constant *null;
};
} // namespace

Constant *ProgramBuilder::table(ArrayRef<Constant *> items) {
  Type *element = items.empty() ? builder.getInt64Ty() : items[0]->getType();
  Constant *contents =
      ConstantArray::get(ArrayType::get(element, items.size()), items);
  return new GlobalVariable(module, contents->getType(), true,
                            GlobalValue::PrivateLinkage, contents);
}

std::array<Constant *, 2> ProgramBuilder::generated(StringRef name,
                                                    size_t rowBytes) {
  GlobalVariable *global = module.getNamedGlobal(name);
  if (!global)
    return {null, builder.getInt64(0)};
  return {global, builder.getInt64(module.getDataLayout().getTypeAllocSize(
                                       global->getValueType()) /
                                   rowBytes)};
}

Constant *ProgramBuilder::describe(const Signature::Tensor &tensor) {
  auto number = [&](mlir::AffineExpr extent) -> Constant * {
    return builder.getInt64(extent ? constantOf(extent).value_or(-1) : -1);
  };
  auto size = [&](mlir::AffineExpr extent) -> Constant * {
    auto symbol = dyn_cast_if_present<mlir::AffineSymbolExpr>(extent);
    return builder.getInt64(symbol ? int64_t(symbol.getPosition()) : -1);
  };
  return ConstantStruct::getAnon(
      {string(tensor.name), builder.getInt32(tensor.type->code),
       builder.getInt32(tensor.shape.size()),
       table(map_to_vector(tensor.shape, number)),
       table(map_to_vector(tensor.shape, size)), number(tensor.maxLength),
       size(tensor.maxLength)});
}

Constant *ProgramBuilder::describeModel() {
  auto tensors = map_to_vector(signature.callOrder(), [&](unsigned index) {
    return describe(signature.tensor(index));
  });
  auto sizes = map_to_vector(signature.sizes,
                             [&](StringRef name) { return string(name); });
  size_t numInputs =
      signature.inputs.size() - signature.numStates() - signature.numWeights();
  SmallVector<Constant *> fields = {
      builder.getInt32(RNNC_ABI_VERSION),
      builder.getInt32(interface.maxThreads),
      builder.getInt32(sizes.size()),
      builder.getInt32(numInputs),
      builder.getInt32(signature.outputs.size() - signature.numStates()),
      string(interface.name),
      table(sizes),
      table(tensors)};
  for (StringRef name : {"create", "reserve", "run", "reset", "destroy",
                         "message", "workspace_bytes", "shape"})
    fields.push_back(function(name));
  auto activities = map_to_vector(interface.activities, [&](const auto &item) {
    return ConstantStruct::getAnon({string(item.first), string(item.second)});
  });
  auto weights = map_to_vector(
      interface.weights, [&](const auto &weight) { return describe(weight); });
  bool hasStreams = streams.stateBytes > 0;
  fields.append({builder.getInt64(activities.size()), table(activities),
                 function("activity_of"), function("share"),
                 builder.getInt64(signature.numFoundSizes), function("sizes"),
                 builder.getInt64(streams.stateBytes), string(streams.refusal),
                 builder.getInt64(streams.streamsSize),
                 function("load_state", hasStreams),
                 function("run_streams", hasStreams),
                 builder.getInt64(weights.size()), table(weights),
                 function("set_weights", !weights.empty())});
  return ConstantStruct::getAnon(fields);
}

bool ProgramBuilder::calls(StringRef name) const {
  Function *function = module.getFunction(name);
  return function && !function->use_empty();
}

Constant *ProgramBuilder::describeProgram(const Processor &processor,
                                          ArrayRef<WeightRun> runs) {
  auto [stored, storedBytes] = generated("rnnc_weights", 1);
  auto [packings, numPackings] =
      generated("rnnc_packings", sizeof(WeightPacking));
  auto [products, numProducts] =
      generated("rnnc_onednn_products", sizeof(OneDnnProduct));
  Constant *preparation = null;
  if (!interface.preparation.empty())
    preparation =
        Function::Create(FunctionType::get(builder.getPtrTy(), false),
                         GlobalValue::ExternalLinkage,
                         interface.preparation + "_descriptor", module);
  return ConstantStruct::getAnon(
      {describeModel(),
       stored,
       storedBytes,
       numbers(runs),
       builder.getInt64(runs.size()),
       builder.getInt64(
           sum_of(map_range(runs, std::mem_fn(&WeightRun::bytes)))),
       numbers(ArrayRef(streams.carried)),
       builder.getInt64(signature.numStates()),
       builder.getInt64(interface.fingerprint),
       preparation,
       builder.getInt64(signature.numWeights()),
       packings,
       numPackings,
       builder.getInt32(interface.touchesPages),
       builder.getInt32(products != null || calls("rnnc_onednn_outer_sum")),
       products,
       numProducts,
       calls("__kmpc_fork_call") ? string("libomp.so.5")
       : calls("GOMP_parallel")  ? string("libgomp.so.1")
                                 : null,
       string("this CPU lacks instructions of '" + processor.cpu +
              "', which the library was compiled for; compile it again with "
              "--cpu"),
       ConstantDataArray::get(
           module.getContext(),
           ArrayRef<uint32_t>(processor.requiredFeatures()))});
}

GlobalVariable *backend::defineProgram(Module &module, const Variant &variant,
                                       ArrayRef<WeightRun> runs) {
  GlobalVariable *program = module.getNamedGlobal("rnnc_program");
  program->replaceInitializer(ProgramBuilder(module, *variant.interface)
                                  .describeProgram(*variant.processor, runs));
  // The parts of the runtime that this model does not use then fold away.
  program->setConstant(true);
  for (GlobalObject &object : module.global_objects()) {
    if (object.isDeclaration() || object.hasAppendingLinkage() ||
        &object == program)
      continue;
    if (!object.hasLocalLinkage())
      object.setLinkage(GlobalValue::InternalLinkage);
    object.setComdat(nullptr);
    // So that the variants' equal constants can merge.
    if (auto *variable = dyn_cast<GlobalVariable>(&object);
        variable && variable->isConstant())
      variable->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  }
  return program;
}
