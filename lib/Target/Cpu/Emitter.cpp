#include "Emitter.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

std::optional<int64_t> Int::constant() const {
  return getConstantIntValue(value);
}

template <typename Op, typename... Attributes>
static Int binary(IntOperand a, IntOperand b, Attributes... attributes) {
  Emitter &emitter = *(a.value.emitter ? a.value : b.value).emitter;
  Value left = emitter(a), right = emitter(b);
  return {&emitter, emitter.createOrFold<Op>(attributes..., left, right)};
}

Int cpu::operator+(IntOperand a, IntOperand b) {
  return binary<arith::AddIOp>(a, b);
}
Int cpu::operator-(IntOperand a, IntOperand b) {
  return binary<arith::SubIOp>(a, b);
}
Int cpu::operator*(IntOperand a, IntOperand b) {
  return binary<arith::MulIOp>(a, b);
}
Int cpu::operator/(IntOperand a, IntOperand b) {
  return binary<arith::DivSIOp>(a, b);
}
Int cpu::operator%(IntOperand a, IntOperand b) {
  return binary<arith::RemSIOp>(a, b);
}
Int cpu::min(IntOperand a, IntOperand b) {
  return binary<arith::MinSIOp>(a, b);
}
Int cpu::max(IntOperand a, IntOperand b) {
  return binary<arith::MaxSIOp>(a, b);
}
Int cpu::divideUp(IntOperand a, IntOperand b) { return (a + b - 1) / b; }

Value cpu::less(IntOperand a, IntOperand b) {
  return binary<arith::CmpIOp>(a, b, arith::CmpIPredicate::slt);
}
Value cpu::atMost(IntOperand a, IntOperand b) {
  return binary<arith::CmpIOp>(a, b, arith::CmpIPredicate::sle);
}
Value cpu::equal(IntOperand a, IntOperand b) {
  return binary<arith::CmpIOp>(a, b, arith::CmpIPredicate::eq);
}

Emitter::Emitter(ModuleOp module)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
      module(module), symbols(module) {}

Int Emitter::operator()(IntOperand operand) {
  if (operand.value.emitter)
    return operand.value;
  return {this, arith::ConstantIntOp::create(*this, operand.number, 64)};
}

Int Emitter::toInt(Value value) {
  if (value.getType().isIndex())
    value = createOrFold<arith::IndexCastOp>(getI64Type(), value);
  else if (!value.getType().isInteger(64))
    value = createOrFold<arith::ExtSIOp>(getI64Type(), value);
  return {this, value};
}

Value Emitter::toIndex(Int value) {
  return createOrFold<arith::IndexCastOp>(getIndexType(), value.value);
}

Int Emitter::evaluate(AffineExpr expr, ArrayRef<Int> dims,
                      ArrayRef<Int> symbols) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return (*this)(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  auto operation = cast<AffineBinaryOpExpr>(expr);
  Int left = evaluate(operation.getLHS(), dims, symbols);
  Int right = evaluate(operation.getRHS(), dims, symbols);
  if (expr.getKind() == AffineExprKind::Add)
    return left + right;
  if (expr.getKind() == AffineExprKind::Mul)
    return left * right;
  // An open size that divides may be zero; the result is then not used.
  right = max(right, 1);
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return binary<arith::CeilDivSIOp>(left, right);
  Int quotient = binary<arith::FloorDivSIOp>(left, right);
  return expr.getKind() == AffineExprKind::Mod ? left - quotient * right
                                               : quotient;
}

Value Emitter::boolean(bool value) {
  return arith::ConstantIntOp::create(*this, value, 1);
}
Value Emitter::both(Value a, Value b) {
  return createOrFold<arith::AndIOp>(a, b);
}
Value Emitter::select(Value condition, Value a, Value b) {
  return createOrFold<arith::SelectOp>(condition, a, b);
}
Int Emitter::choose(Value condition, IntOperand a, IntOperand b) {
  Value then = (*this)(a), otherwise = (*this)(b);
  return {this, select(condition, then, otherwise)};
}

Type Emitter::pointerType() { return LLVM::LLVMPointerType::get(getContext()); }
Value Emitter::null() { return LLVM::ZeroOp::create(*this, pointerType()); }

Value Emitter::string(StringRef text) {
  OpBuilder detached(getContext());
  auto global = LLVM::GlobalOp::create(
      detached, getLoc(),
      LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
      /*isConstant=*/true, LLVM::Linkage::Private, "message",
      getStringAttr(text.str() + '\0'));
  symbols.insert(global);
  return LLVM::AddressOfOp::create(*this, global);
}

Value Emitter::repeated(TypedAttr number, int64_t count) {
  auto numbers = DenseElementsAttr::get(
      RankedTensorType::get(count, number.getType()), number);
  LLVM::GlobalOp &global = repeats[numbers];
  if (!global) {
    OpBuilder detached(getContext());
    global = LLVM::GlobalOp::create(
        detached, getLoc(), LLVM::LLVMArrayType::get(number.getType(), count),
        /*isConstant=*/true, LLVM::Linkage::Private, "repeated", numbers,
        cacheLine);
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(*this, global);
}

Value Emitter::advance(Value pointer, Type element, IntOperand count) {
  Int offset = (*this)(count);
  if (offset.constant() == 0)
    return pointer;
  return LLVM::GEPOp::create(*this, pointerType(), element, pointer,
                             ValueRange(offset.value));
}
Value Emitter::bytesAfter(Value pointer, IntOperand count) {
  return advance(pointer, getI8Type(), count);
}
Value Emitter::floatsAfter(Value pointer, IntOperand count) {
  return advance(pointer, getF32Type(), count);
}

static unsigned alignmentOf(Type type) {
  return isa<VectorType>(type)
             ? getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8
             : 0;
}

Value Emitter::load(Type type, Value pointer, IntOperand index) {
  return LLVM::LoadOp::create(
      *this, type, advance(pointer, getElementTypeOrSelf(type), index),
      alignmentOf(type));
}

void Emitter::store(Value value, Value pointer, IntOperand index) {
  LLVM::StoreOp::create(*this, value,
                        advance(pointer, getElementTypeOrSelf(value), index),
                        alignmentOf(value.getType()));
}

void Emitter::copyFloats(Value to, Value from, IntOperand count) {
  LLVM::MemcpyOp::create(*this, to, from, (*this)(count) * 4,
                         /*isVolatile=*/false);
}

void Emitter::prefetchFloats(Value from, IntOperand count, bool forWriting) {
  constexpr int keepInAllCaches = 3, dataCache = 1;
  forLoop(
      0, count, cacheLine / 4, {},
      [&](Int offset, ValueRange) {
        LLVM::Prefetch::create(*this, floatsAfter(from, offset), forWriting,
                               keepInAllCaches, dataCache);
        return Values();
      },
      /*unroll=*/4);
}

void Emitter::zeroBytes(Value to, IntOperand count) {
  Value zero = arith::ConstantIntOp::create(*this, 0, 8);
  LLVM::MemsetOp::create(*this, to, zero, (*this)(count), /*isVolatile=*/false);
}

Value Emitter::pointerTo(Value memref) {
  Value address = memref::ExtractAlignedPointerAsIndexOp::create(*this, memref);
  return LLVM::IntToPtrOp::create(*this, pointerType(), toInt(address).value);
}

Value Emitter::memrefAt(Value pointer, MemRefType type,
                        ValueRange dynamicSizes) {
  // A view does not look at the extent of what it views.
  auto bytes = MemRefType::get({ShapedType::kDynamic}, getI8Type());
  LLVMTypeConverter converter(getContext());
  auto descriptor =
      MemRefDescriptor::poison(*this, getLoc(), converter.convertType(bytes));
  descriptor.setAllocatedPtr(*this, getLoc(), pointer);
  descriptor.setAlignedPtr(*this, getLoc(), pointer);
  descriptor.setConstantOffset(*this, getLoc(), 0);
  Value base =
      UnrealizedConversionCastOp::create(*this, bytes, Value(descriptor))
          .getResult(0);
  return memref::ViewOp::create(*this, type, base, toIndex((*this)(0)),
                                dynamicSizes);
}

void Emitter::forLoop(IntOperand begin, IntOperand end, IntOperand step,
                      function_ref<void(Int)> body) {
  forLoop(begin, end, step, {}, [&](Int index, ValueRange) {
    body(index);
    return Values();
  });
}

Emitter::Values Emitter::forLoop(IntOperand begin, IntOperand end,
                                 IntOperand step, ValueRange initial,
                                 function_ref<Values(Int, ValueRange)> body,
                                 int unroll) {
  Int first = (*this)(begin), last = (*this)(end), stride = (*this)(step);
  if (first.constant() && last.constant() && stride.constant() &&
      *first.constant() < *last.constant() &&
      *last.constant() - *first.constant() <= *stride.constant())
    return body(first, initial);
  // A loop exists before its body, so that `outline` can tell what is above.
  auto loop =
      scf::ForOp::create(*this, first, last, stride, initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(
      *this, body({this, loop.getInductionVar()}, loop.getRegionIterArgs()));
  auto unrolling = LLVM::LoopUnrollAttr::get(
      getContext(), unroll == 1 ? getBoolAttr(true) : nullptr,
      unroll == 1 ? nullptr : getI32IntegerAttr(unroll), {}, {}, {}, {}, {});
  auto noVectors = LLVM::LoopVectorizeAttr::get(getContext(), getBoolAttr(true),
                                                {}, {}, {}, {}, {}, {});
  if (unroll > 0)
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(getContext(), {}, noVectors, {},
                                                unrolling, {}, {}, {}, {}, {},
                                                {}, {}, {}, {}, {}, {}));
  return loop.getResults();
}

Emitter::Values Emitter::whileLoop(ValueRange initial,
                                   function_ref<Value(ValueRange)> condition,
                                   function_ref<Values(ValueRange)> body) {
  auto loop = scf::WhileOp::create(*this, initial.getTypes(), initial, nullptr,
                                   nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(*this, condition(loop.getBeforeArguments()),
                           loop.getBeforeArguments());
  setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(*this, body(loop.getAfterArguments()));
  return loop.getResults();
}

void Emitter::ifThen(Value condition, Body then, Body otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition)) {
    if (Body taken = *known ? then : otherwise)
      taken();
    return;
  }
  auto branch = scf::IfOp::create(*this, condition, bool(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
  if (otherwise) {
    setInsertionPointToStart(branch.elseBlock());
    otherwise();
  }
}

Value Emitter::ifElse(Value condition, function_ref<Value()> then,
                      function_ref<Value()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : otherwise();
  return scf::IfOp::create(
             *this, condition,
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, then());
             },
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, otherwise());
             })
      .getResult(0);
}

Value Emitter::callExternal(StringRef name, ValueRange arguments, Type result) {
  auto callee = symbols.lookup<func::FuncOp>(name);
  if (!callee) {
    callee = func::FuncOp::create(
        getLoc(), name,
        getFunctionType(arguments.getTypes(),
                        result ? TypeRange(result) : TypeRange()));
    callee.setPrivate();
    symbols.insert(callee);
  }
  auto call = func::CallOp::create(*this, callee, arguments);
  return result ? call.getResult(0) : Value();
}

func::FuncOp Emitter::define(StringRef name, TypeRange parameters,
                             function_ref<Value(ValueRange)> body) {
  auto function =
      func::FuncOp::create(getLoc(), name, getFunctionType(parameters, {}));
  InsertionGuard guard(*this);
  setInsertionPointToStart(function.addEntryBlock());
  Values results;
  if (Value result = body(function.getArguments()))
    results.push_back(result);
  func::ReturnOp::create(*this, results);
  function.setType(getFunctionType(parameters, ValueRange(results).getTypes()));
  symbols.insert(function);
  return function;
}

static void fillPrivate(Emitter &e, func::FuncOp function,
                        function_ref<void(ValueRange)> body) {
  function.setPrivate();
  // The lowering to LLVM drops `no_inline`, but hands this on.
  function->setAttr("passthrough", e.getStrArrayAttr({"noinline"}));
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(function.addEntryBlock());
  body(function.getArguments());
  func::ReturnOp::create(e);
}

func::FuncOp Emitter::definePrivate(StringRef name, TypeRange parameters,
                                    function_ref<void(ValueRange)> body) {
  auto function =
      func::FuncOp::create(getLoc(), name, getFunctionType(parameters, {}));
  fillPrivate(*this, function, body);
  symbols.insert(function);
  return function;
}

/// Constants and views are rebuilt inside, where LLVM can see through them.
static bool isRebuiltInside(Value value) {
  Operation *op = value.getDefiningOp();
  return op && (op->hasTrait<OpTrait::ConstantLike>() ||
                (isa<MemRefType, LLVM::LLVMStructType>(value.getType()) &&
                 isPure(op)));
}

/// Returns the values that became arguments. Upstream's
/// makeRegionIsolatedFromAbove misses the uses in nested regions.
static SmallVector<Value> isolate(func::FuncOp function) {
  Block *block = &function.front();
  auto builder = OpBuilder::atBlockBegin(block);
  SmallVector<Value> captured;
  IRMapping inside;
  auto bringInside = [&](Value value, auto &self) -> void {
    if (inside.contains(value))
      return;
    if (!isRebuiltInside(value)) {
      inside.map(value, block->addArgument(value.getType(), value.getLoc()));
      captured.push_back(value);
      return;
    }
    for (Value operand : value.getDefiningOp()->getOperands())
      self(operand, self);
    builder.clone(*value.getDefiningOp(), inside);
  };
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      if (function.getBody().isAncestor(use.get().getParentRegion()))
        continue;
      bringInside(use.get(), bringInside);
      use.set(inside.lookup(use.get()));
    }
  });
  return captured;
}

func::CallOp Emitter::outline(StringRef name, ValueRange arguments,
                              function_ref<void(ValueRange)> body) {
  auto function = func::FuncOp::create(
      getLoc(), name, getFunctionType(arguments.getTypes(), {}));
  fillPrivate(*this, function, body);
  Values passed(arguments);
  passed.append(isolate(function));
  function.setType(getFunctionType(ValueRange(passed).getTypes(), {}));
  auto first = cast<func::FuncOp>(
      outlined.firstLike(function, function.getFunctionTypeAttr()));
  if (first == function)
    symbols.insert(function);
  else
    function.erase();
  return func::CallOp::create(*this, first, passed);
}

func::CallOp Emitter::outline(StringRef name, Body body) {
  return outline(name, {}, [&](ValueRange) { body(); });
}
