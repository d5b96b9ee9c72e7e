// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a buffer has 1 to 4194304 numbers at each step}}
func.func private @f(!kern.buffer<0xf32>)

// -----
// expected-error @+1 {{a buffer has 1 to 4194304 numbers at each step}}
func.func private @f(!kern.buffer<2048x2049xf32>)

// -----
// expected-error @+1 {{a buffer has 1 to 4194304 numbers at each step}}
func.func private @f(!kern.buffer<4xindex>)

// -----
// expected-error @+1 {{expected static shape}}
func.func private @f(!kern.buffer<?xf32>)

// -----
// expected-error @+1 {{the sizes of weights are from 1 to 4194304}}
func.func private @f(!kern.weights<0 of 4 by [4], f32, native>)

// -----
// expected-error @+1 {{the sizes of weights are from 1 to 4194304}}
func.func private @f(!kern.weights<1 of 4194305 by [4], f32, native>)

// -----
// expected-error @+1 {{the sizes of weights are from 1 to 4194304}}
func.func private @f(!kern.weights<1 of 4 by [4, 0], f32, native>)

// -----
// expected-error @+1 {{weights are f32, or with native products f16, bf16 or int8}}
func.func private @f(!kern.weights<1 of 4 by [4], f64, native>)

// -----
// expected-error @+1 {{weights are f32, or with native products f16, bf16 or int8}}
func.func private @f(!kern.weights<1 of 4 by [4], f16, onednn>)

// -----
// expected-error @+1 {{int8 weights have a depth of at most 16384}}
func.func private @f(!kern.weights<1 of 4 by [16384, 1], i8, native>)

// -----
// expected-error @+1 {{the weights of bfdot products are bf16}}
func.func private @f(!kern.weights<1 of 4 by [4], f32, bfdot>)
