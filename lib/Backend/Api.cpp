// The typed C functions, which forward to those in the descriptor.

#include "Api.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace rnnc;
using namespace rnnc::backend;

namespace {
/// What a typed function passes on: one of its parameters, an array of `count`
/// of them, or a constant.
struct Passed {
  Passed(Type *type, std::optional<size_t> count = std::nullopt)
      : type(type), count(count) {}
  Passed(Constant *constant) : type(constant->getType()), constant(constant) {}

  Type *type;
  std::optional<size_t> count;
  Constant *constant = nullptr;
};

class ApiBuilder {
public:
  ApiBuilder(Module &module, const Interface &interface)
      : module(module), interface(interface), builder(module.getContext()) {}
  void defineDescriptor(ArrayRef<Constant *> programs);
  void defineTypedFunctions();

private:
  Function *startFunction(const Twine &name, Type *result,
                          ArrayRef<Type *> parameters);
  void forward(StringRef name, size_t field, Type *result,
               ArrayRef<Passed> passed);

  Module &module;
  const Interface &interface;
  IRBuilder<> builder;
  Function *descriptor = nullptr;
};
} // namespace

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

void ApiBuilder::defineDescriptor(ArrayRef<Constant *> programs) {
  // Found first, since the descriptor may take its name.
  Function *pick = module.getFunction("rnnc_pick");
  descriptor =
      startFunction(interface.name + "_descriptor", builder.getPtrTy(), {});
  Value *program = programs[0];
  if (programs.size() > 1) {
    auto *type = ArrayType::get(builder.getPtrTy(), programs.size());
    program = builder.CreateCall(
        pick,
        {new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage,
                            ConstantArray::get(type, programs)),
         builder.getInt64(programs.size())});
  }
  builder.CreateRet(program);
  // For generic loaders. Weak, since two models may be linked into one program.
  if (!interface.descriptor.empty() &&
      descriptor->getName() != interface.descriptor)
    GlobalAlias::create(GlobalValue::WeakAnyLinkage, interface.descriptor,
                        descriptor);
}

void ApiBuilder::forward(StringRef name, size_t field, Type *result,
                         ArrayRef<Passed> passed) {
  SmallVector<Type *> parameters;
  for (const Passed &one : passed)
    parameters.append(one.constant ? 0 : one.count.value_or(1), one.type);
  Argument *next =
      startFunction(interface.name + "_" + name, result, parameters)
          ->arg_begin();
  SmallVector<Value *> arguments;
  for (const auto &[type, count, constant] : passed) {
    if (!count) {
      arguments.push_back(constant ? cast<Value>(constant) : next++);
      continue;
    }
    arguments.push_back(
        builder.CreateAlloca(type, builder.getInt64(*count + 1)));
    for (size_t i = 0; i < *count; ++i)
      builder.CreateStore(
          next++, builder.CreateConstGEP1_64(type, arguments.back(), i));
  }
  Value *callee = builder.CreateLoad(
      builder.getPtrTy(),
      builder.CreateConstGEP1_64(builder.getInt8Ty(),
                                 builder.CreateCall(descriptor), field));
  auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
  Value *value = builder.CreateCall(FunctionType::get(result, types, false),
                                    callee, arguments);
  if (result->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(value);
}

void ApiBuilder::defineTypedFunctions() {
  const Signature &signature = interface.signature;
  Type *pointer = builder.getPtrTy(), *status = builder.getInt32Ty(),
       *wide = builder.getInt64Ty(), *nothing = builder.getVoidTy();
  Passed sizes(wide, signature.sizes.size()),
      tensors(pointer, signature.publicTensors().size());
  forward("create", offsetof(rnnc_model, create), status,
          {pointer, builder.getInt32Ty(), sizes});
  forward("run", offsetof(rnnc_model, run), status, {pointer, sizes, tensors});
  forward("reset", offsetof(rnnc_model, reset), nothing, {pointer});
  forward("destroy", offsetof(rnnc_model, destroy), nothing, {pointer});
  forward("message", offsetof(rnnc_model, message), pointer, {pointer, status});
  forward("workspace_bytes", offsetof(rnnc_model, workspace_bytes), wide,
          {sizes});
  if (signature.numFoundSizes > 0)
    forward("sizes", offsetof(rnnc_model, sizes), pointer, {pointer});
  if (StreamLayout(signature).stateBytes > 0) {
    Constant *null = Constant::getNullValue(pointer);
    forward("start_state", offsetof(rnnc_model, load_state), status,
            {null, pointer, null, builder.getInt64(0)});
    forward("load_state", offsetof(rnnc_model, load_state), status,
            {pointer, pointer, pointer, wide});
    forward("run_streams", offsetof(rnnc_model, run_streams), status,
            {pointer, sizes, tensors, pointer});
  }
  if (!interface.weights.empty())
    forward("set_weights", offsetof(rnnc_model, set_weights), status,
            {pointer, pointer});
}

void backend::defineFunctions(Module &module, const Interface &interface,
                              ArrayRef<Constant *> programs) {
  ApiBuilder builder(module, interface);
  builder.defineDescriptor(programs);
  if (!interface.descriptor.empty())
    builder.defineTypedFunctions();
}
