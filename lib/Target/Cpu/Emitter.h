// A small vocabulary for writing loops over raw pointers.

#ifndef RNNC_TARGET_CPU_EMITTER_H
#define RNNC_TARGET_CPU_EMITTER_H

#include "rnnc/Passes.h"
#include "rnnc/Support/Equivalence.h"
#include "rnnc/Target/Description.h"

#include "mlir/IR/Builders.h"

namespace rnnc::cpu {

class Emitter;

/// An i64 in generated code. Division rounds towards zero.
struct Int {
  operator mlir::Value() const { return value; }
  std::optional<int64_t> constant() const;

  Emitter *emitter = nullptr;
  mlir::Value value;
};

/// Either side of an operator may be a plain number.
struct IntOperand {
  IntOperand(Int value) : value(value) {}
  IntOperand(int64_t number) : number(number) {}

  Int value;
  int64_t number = 0;
};

Int operator+(IntOperand a, IntOperand b);
Int operator-(IntOperand a, IntOperand b);
Int operator*(IntOperand a, IntOperand b);
Int operator/(IntOperand a, IntOperand b);
Int operator%(IntOperand a, IntOperand b);
Int min(IntOperand a, IntOperand b);
Int max(IntOperand a, IntOperand b);
Int divideUp(IntOperand a, IntOperand b);
mlir::Value less(IntOperand a, IntOperand b);
mlir::Value atMost(IntOperand a, IntOperand b);
mlir::Value equal(IntOperand a, IntOperand b);

/// The arguments of @rnnc_main; see Runtime/Context.cpp.
enum MainArgument {
  ContextArg,
  SizesArg,
  TensorsArg,
  ArenaArg,
  WeightsArg,
  ThreadsArg
};
constexpr llvm::StringLiteral mainName = "rnnc_main";
/// Of the runtime. It gives 0 if the call must not go on.
constexpr llvm::StringLiteral findSizeName = "rnnc_find_size";

/// Marks a call that the whole team makes. It starts with the thread's number,
/// the team's size, and the size that it would like.
constexpr llvm::StringLiteral parallelAttr = "rnn.parallel";
/// Marks such a call whose tasks need a region of their own even on one thread.
constexpr llvm::StringLiteral tasksAttr = "rnn.tasks";
/// Marks such a call that has no waits, so any part of the team can make it.
constexpr llvm::StringLiteral waitlessAttr = "rnn.waitless";

using target::cacheLine;

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  using Body = llvm::function_ref<void()>;
  using Values = llvm::SmallVector<mlir::Value>;

  explicit Emitter(mlir::ModuleOp module);

  Int operator()(IntOperand operand);
  /// From any integer or index.
  Int toInt(mlir::Value value);
  mlir::Value toIndex(Int value);
  Int evaluate(mlir::AffineExpr expr, llvm::ArrayRef<Int> dims,
               llvm::ArrayRef<Int> symbols);
  mlir::Value boolean(bool value);
  mlir::Value both(mlir::Value a, mlir::Value b);
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b);
  Int choose(mlir::Value condition, IntOperand a, IntOperand b);

  mlir::Type pointerType();
  mlir::Value null();
  mlir::Value string(llvm::StringRef text);
  /// A constant array of `count` equal numbers. Equal arrays are shared.
  mlir::Value repeated(mlir::TypedAttr number, int64_t count);
  mlir::Value advance(mlir::Value pointer, mlir::Type element,
                      IntOperand count);
  mlir::Value bytesAfter(mlir::Value pointer, IntOperand count);
  mlir::Value floatsAfter(mlir::Value pointer, IntOperand count);
  /// Element `index`; for a vector type, the vector that starts at that float.
  mlir::Value load(mlir::Type type, mlir::Value pointer, IntOperand index = 0);
  void store(mlir::Value value, mlir::Value pointer, IntOperand index = 0);
  void copyFloats(mlir::Value to, mlir::Value from, IntOperand count);
  void prefetchFloats(mlir::Value from, IntOperand count, bool forWriting);
  void zeroBytes(mlir::Value to, IntOperand count);
  mlir::Value pointerTo(mlir::Value memref);
  mlir::Value memrefAt(mlir::Value pointer, mlir::MemRefType type,
                       mlir::ValueRange dynamicSizes);

  void forLoop(IntOperand begin, IntOperand end, IntOperand step,
               llvm::function_ref<void(Int)> body);
  /// Carries values round. LLVM may unroll it `unroll` times, and no further.
  Values forLoop(IntOperand begin, IntOperand end, IntOperand step,
                 mlir::ValueRange initial,
                 llvm::function_ref<Values(Int, mlir::ValueRange)> body,
                 int unroll = 1);
  Values whileLoop(mlir::ValueRange initial,
                   llvm::function_ref<mlir::Value(mlir::ValueRange)> condition,
                   llvm::function_ref<Values(mlir::ValueRange)> body);
  void ifThen(mlir::Value condition, Body then, Body otherwise = nullptr);
  mlir::Value ifElse(mlir::Value condition,
                     llvm::function_ref<mlir::Value()> then,
                     llvm::function_ref<mlir::Value()> otherwise);

  /// Calls a function of the runtime or of libomp, and declares it.
  mlir::Value callExternal(llvm::StringRef name, mlir::ValueRange arguments,
                           mlir::Type result = nullptr);
  /// Defines a function for the runtime; `body` returns its result, if any.
  mlir::func::FuncOp
  define(llvm::StringRef name, mlir::TypeRange parameters,
         llvm::function_ref<mlir::Value(mlir::ValueRange)> body);
  /// Defines a function that LLVM keeps apart from its callers.
  mlir::func::FuncOp
  definePrivate(llvm::StringRef name, mlir::TypeRange parameters,
                llvm::function_ref<void(mlir::ValueRange)> body);
  /// Emits `body` as a function, and a call of it here. It takes `arguments`,
  /// then whatever else it uses but constants. Equal functions are shared.
  mlir::func::CallOp outline(llvm::StringRef name, mlir::ValueRange arguments,
                             llvm::function_ref<void(mlir::ValueRange)> body);
  mlir::func::CallOp outline(llvm::StringRef name, Body body);

  mlir::ModuleOp module;
  mlir::SymbolTable symbols;

private:
  EqualBodies outlined;
  llvm::DenseMap<mlir::Attribute, mlir::LLVM::GlobalOp> repeats;
};

} // namespace rnnc::cpu

#endif
