// The descriptor and the typed C functions, which forward to the runtime.

#include "rnnc/Backend/Backend.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

namespace {
class ApiBuilder {
public:
  ApiBuilder(Module &module, const Interface &interface)
      : module(module), interface(interface), signature(interface.signature),
        builder(module.getContext()) {}
  void defineProgram(const Processor &processor);
  void defineFunctions();

private:
  Constant *table(Type *element, ArrayRef<Constant *> items);
  Constant *string(StringRef text) {
    return builder.CreateGlobalString(text, "", 0, &module);
  }
  Constant *describe(const Signature::Tensor &tensor);
  Constant *describeModel();
  bool calls(StringRef prefix) const;

  Function *startFunction(const Twine &name, Type *result,
                          ArrayRef<Type *> parameters);
  void forward(StringRef name, unsigned numDirect,
               ArrayRef<std::pair<Type *, size_t>> arrays);
  size_t numPublicTensors() const {
    return signature.callOrder().size() - 2 * size_t(signature.numStates());
  }

  Module &module;
  const Interface &interface;
  const Signature &signature;
  IRBuilder<> builder;
};
} // namespace

Constant *ApiBuilder::table(Type *element, ArrayRef<Constant *> items) {
  Constant *contents =
      ConstantArray::get(ArrayType::get(element, items.size()), items);
  return new GlobalVariable(module, contents->getType(), true,
                            GlobalValue::PrivateLinkage, contents);
}

Constant *ApiBuilder::describe(const Signature::Tensor &tensor) {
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
       table(builder.getInt64Ty(), map_to_vector(tensor.shape, number)),
       table(builder.getInt64Ty(), map_to_vector(tensor.shape, size)),
       number(tensor.maxLength), size(tensor.maxLength)});
}

Constant *ApiBuilder::describeModel() {
  auto tensors = map_to_vector(signature.callOrder(), [&](unsigned index) {
    return describe(signature.tensor(index));
  });
  auto sizes = map_to_vector(signature.sizes,
                             [&](StringRef name) { return string(name); });
  size_t numInputs = signature.inputs.size() - signature.numStates();
  SmallVector<Constant *> fields = {
      builder.getInt32(RNNC_ABI_VERSION),
      builder.getInt32(interface.maxThreads),
      builder.getInt32(sizes.size()),
      builder.getInt32(numInputs),
      builder.getInt32(numPublicTensors() - numInputs),
      string(interface.name),
      table(builder.getPtrTy(), sizes),
      table(tensors[0]->getType(), tensors)};
  for (StringRef name : {"create", "reserve", "run", "reset", "destroy",
                         "message", "workspace_bytes", "shape"})
    fields.push_back(module.getFunction(("rnnc_" + name).str()));
  auto activities = map_to_vector(interface.activities, [&](const auto &item) {
    return ConstantStruct::getAnon({string(item.first), string(item.second)});
  });
  fields.append({builder.getInt64(activities.size()),
                 table(activities[0]->getType(), activities),
                 module.getFunction("rnnc_activity_of"),
                 module.getFunction("rnnc_share"),
                 builder.getInt64(signature.numFoundSizes),
                 module.getFunction("rnnc_sizes")});
  return ConstantStruct::getAnon(fields);
}

bool ApiBuilder::calls(StringRef name) const {
  Function *function = module.getFunction(name);
  return function && !function->use_empty();
}

void ApiBuilder::defineProgram(const Processor &processor) {
  GlobalVariable *weights = module.getNamedGlobal("rnnc_weights");
  SmallVector<Constant *> isInPlace;
  for (const Signature::Tensor &input : signature.inputs)
    if (input.carriedFrom)
      isInPlace.push_back(builder.getInt8(input.isInPlace));
  GlobalVariable *products = module.getNamedGlobal("rnnc_onednn_products");
  Constant *null = Constant::getNullValue(builder.getPtrTy());
  Constant *contents = ConstantStruct::getAnon(
      {describeModel(), weights,
       builder.getInt64(
           module.getDataLayout().getTypeAllocSize(weights->getValueType())),
       table(builder.getInt8Ty(), isInPlace),
       builder.getInt32(signature.numStates()),
       builder.getInt32(products || calls("rnnc_onednn_outer_sum")),
       products ? products : null,
       builder.getInt64(products ? module.getDataLayout().getTypeAllocSize(
                                       products->getValueType()) /
                                       sizeof(OneDnnProduct)
                                 : 0),
       calls("__kmpc_fork_call") ? string("libomp.so.5")
       : calls("GOMP_parallel")  ? string("libgomp.so.1")
                                 : null,
       string("this CPU lacks instructions of '" + processor.cpu +
              "', which the library was compiled for; compile it again with "
              "--cpu"),
       ConstantDataArray::get(
           module.getContext(),
           ArrayRef<uint32_t>(processor.requiredFeatures()))});
  GlobalVariable *program = module.getNamedGlobal("rnnc_program");
  program->replaceInitializer(contents);
  // The parts of the runtime that this model does not use then fold away.
  program->setConstant(true);
}

Function *ApiBuilder::startFunction(const Twine &name, Type *result,
                                    ArrayRef<Type *> parameters) {
  // Whatever has this name by now is private, and gives it up.
  if (GlobalValue *other = module.getNamedValue(name.str()))
    other->setName(name + ".private");
  Function *function =
      Function::Create(FunctionType::get(result, parameters, false),
                       GlobalValue::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", function));
  return function;
}

/// NAME_`name` takes the runtime's first parameters as they are, and then each
/// element of its `arrays` as a parameter of its own.
void ApiBuilder::forward(StringRef name, unsigned numDirect,
                         ArrayRef<std::pair<Type *, size_t>> arrays) {
  Function *callee = module.getFunction(("rnnc_" + name).str());
  SmallVector<Type *> parameters(
      callee->getFunctionType()->params().take_front(numDirect));
  for (auto [element, count] : arrays)
    parameters.append(count, element);
  Argument *next = startFunction(interface.name + "_" + name,
                                 callee->getReturnType(), parameters)
                       ->arg_begin();
  SmallVector<Value *> arguments;
  while (arguments.size() < numDirect)
    arguments.push_back(next++);
  for (auto [element, count] : arrays) {
    arguments.push_back(
        builder.CreateAlloca(element, builder.getInt64(count + 1)));
    for (size_t i = 0; i < count; ++i)
      builder.CreateStore(
          next++, builder.CreateConstGEP1_64(element, arguments.back(), i));
  }
  Value *result = builder.CreateCall(callee, arguments);
  if (result->getType()->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(result);
}

void ApiBuilder::defineFunctions() {
  std::pair<Type *, size_t> sizes = {builder.getInt64Ty(),
                                     signature.sizes.size()};
  forward("create", 2, {sizes});
  forward("run", 1, {sizes, {builder.getPtrTy(), numPublicTensors()}});
  forward("reset", 1, {});
  forward("destroy", 1, {});
  forward("message", 2, {});
  forward("workspace_bytes", 0, {sizes});
  if (signature.numFoundSizes > 0)
    forward("sizes", 1, {});
  Function *descriptor =
      startFunction(interface.name + "_descriptor", builder.getPtrTy(), {});
  builder.CreateRet(module.getNamedGlobal("rnnc_program"));
  // For generic loaders. Weak, since two models may be linked into one program.
  if (descriptor->getName() != interface.descriptor)
    GlobalAlias::create(GlobalValue::WeakAnyLinkage, interface.descriptor,
                        descriptor);
}

void backend::defineApi(Module &module, const Interface &interface,
                        const Processor &processor) {
  ApiBuilder builder(module, interface);
  builder.defineProgram(processor);
  for (GlobalObject &object : module.global_objects()) {
    if (object.isDeclaration() || object.hasLocalLinkage() ||
        object.hasAppendingLinkage())
      continue;
    object.setLinkage(GlobalValue::InternalLinkage);
    object.setComdat(nullptr);
  }
  builder.defineFunctions();
}
