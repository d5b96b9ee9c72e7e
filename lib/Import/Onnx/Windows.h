// The geometry that convolutions and pools share.

#ifndef RNNC_IMPORT_ONNX_WINDOWS_H
#define RNNC_IMPORT_ONNX_WINDOWS_H

#include "Node.h"

namespace rnnc::importer {

/// Along one spatial axis, tap k of output o reads position o * stride +
/// k * dilation - before of an input whose elements lie `spread` apart.
struct WindowAxis {
  int64_t reach() const { return (taps - 1) * dilation + 1; }

  int64_t taps, stride, dilation, spread = 1;
  AffineExpr before, after, outputs;
  /// How far the last window may reach past `after`.
  int64_t overhang = 0;
};

using WindowAxes = llvm::SmallVector<WindowAxis, 2>;

/// Reads kernel_shape, strides, dilations and pads. `taps` may be empty.
WindowAxes readWindows(Node &node, llvm::ArrayRef<int64_t> taps);
/// Applies auto_pad, and counts the outputs.
void countOutputs(Node &node, WindowAxes &axes, bool roundsUp);
/// From [N, C, S...] to [N, O..., K..., C], in which `padding` fills the gaps.
Tensor gatherWindows(Net &net, const Tensor &x, const WindowAxes &axes,
                     const Tensor &padding);
/// Where the result of `gatherWindows` has the taps of `count` axes.
inline Integers tapAxes(size_t count) {
  return llvm::to_vector(llvm::seq<int64_t>(count + 1, 2 * count + 1));
}

/// An attribute with a number from `least` on for each of `count` places.
Integers readPerAxis(Node &node, llvm::StringRef name, size_t count,
                     int64_t least);
std::string readAutoPad(Node &node);

} // namespace rnnc::importer

#endif
